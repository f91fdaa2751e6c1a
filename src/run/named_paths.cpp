#include "run/named_paths.h"

#include "hub/model_location.h"
#include "io/files.h"

namespace gptsmith {
namespace {

std::string absolute_if_present(const std::string& name) {
  if (!is_folder(name) && !is_file(name)) return name;
  const Path path = std::filesystem::absolute(name).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).string();
}

}  // namespace

std::string pinned_model(const std::string& name) {
  return is_folder(name) ? std::filesystem::canonical(ModelLocation(name).name()).string() : name;
}

void pin_paths(RunRequest& settings, const std::optional<RunRequest>& stored) {
  if (settings.data) settings.data = absolute_if_present(*settings.data);
  for (std::string& source : settings.mix)
    source = absolute_if_present(parse_source(source).folder) + source.substr(source.rfind('='));
  const auto pin = [](std::optional<std::string>& model, const std::optional<std::string>& earlier) {
    if (model && (model != earlier || !model->starts_with('/'))) model = pinned_model(*model);
  };
  const RunRequest earlier = stored.value_or(RunRequest());
  pin(settings.step.model.from, earlier.step.model.from);
  pin(settings.objective.teacher, earlier.objective.teacher);
  pin(settings.objective.reference, earlier.objective.reference);
  for (std::string& task : settings.watch.eval_tasks) {
    const size_t path = task.find('=') + 1;
    if (path > 0) task = task.substr(0, path) + absolute_if_present(task.substr(path));
  }
}

bool may_be_same_model(const std::string& given, const std::string& pinned) {
  const bool is_gone = pinned.starts_with('/') && !is_folder(pinned);
  if (is_gone || given == pinned) return true;
  if (!is_folder(given)) return false;
  const Path path = absolute_if_present(given);
  const Path run = is_run_folder(path) ? path : path.parent_path();
  if (is_run_folder(run)) return pinned.starts_with((std::filesystem::canonical(run) / "").string());
  return pinned_model(given) == pinned;
}

}  // namespace gptsmith
