#include "run/eval_tasks.h"

#include <algorithm>
#include <map>

#include "eval/task_settings.h"
#include "ops/deferred_failure.h"

namespace gptsmith {
namespace {

// TASK=PATH or TASK:VARIANT=PATH
TaskSettings parse_task(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) {
    throw InputError("[[eval-task]] '{}' should be TASK=PATH, such as hellaswag=items.jsonl", text);
  }
  const size_t colon = std::min(text.find(':'), equals);
  TaskSettings settings{.task = text.substr(0, colon), .data = text.substr(equals + 1)};
  if (colon < equals) settings.variant = text.substr(colon + 1, equals - colon - 1);
  return settings;
}

std::unique_ptr<Task> load_within(const TaskSettings& settings, const TaskModel& model) {
  try {
    return load_task(settings, model);
  } catch (const TaskTooLarge& error) {
    throw InputError("{}. Score a part of it with [[eval-task-limit]], or raise [[memory-budget]]",
                     error.what());
  }
}

}  // namespace

std::vector<NamedTask> load_eval_tasks(const RunConfig& config, const TaskLoading& loading,
                                       Communicator& communicator) {
  std::vector<NamedTask> tasks;
  std::map<std::string, int> uses;
  for (const std::string& text : config.watch.tasks) {
    TaskSettings settings = parse_task(text);
    if (config.watch.task_limit > 0) settings.limit = config.watch.task_limit;
    settings.wording = config.settled.watch.eval_task_template;
    NamedTask named{settings.variant ? settings.task + '_' + *settings.variant : settings.task};
    std::ranges::replace(named.name, '-', '_');
    if (const int use = ++uses[named.name]; use > 1) named.name += fmt::format("_{}", use);
    if (!loading.may_download && settings.data.starts_with("hf://")) {
      notice("the task {} is on the hub, so its memory is left out", named.name);
      continue;
    }
    try {
      DeferredFailure failure;
      failure.attempt([&] {
        named.task =
            load_within(settings, {loading.tokenizer, config.step.model.vocab, config.step.sequence_length(),
                                   loading.most_bytes - bytes_of(tasks)});
      });
      failure.raise_on_all(communicator);
      tasks.push_back(std::move(named));
    } catch (const Error& error) {
      if (loading.is_new_run && dynamic_cast<const InputError*>(&error) != nullptr) throw;
      warn("going on without the task {}: {}. [[eval-task=none]] drops it for good", named.name,
           error.what());
    }
  }
  return tasks;
}

int64_t bytes_of(const std::vector<NamedTask>& tasks) {
  int64_t bytes = 0;
  for (const NamedTask& named : tasks) bytes += named.task->bytes();
  return bytes;
}

}  // namespace gptsmith
