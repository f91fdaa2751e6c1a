#include "run/setup.h"

#include "core/error.h"
#include "run/reference_losses.h"
#include "text/chat_template.h"

namespace gptsmith {
namespace {

// The tokenizer that checkpoints carry. A model keeps its own, whole, but for the template of any chat data
// that it learns. `model` is the one to start or resume from.
std::shared_ptr<const Tokenizer> run_tokenizer(const RunRequest& request, const Dataset& dataset,
                                               const std::optional<ModelFiles>& model) {
  auto tokenizer = model ? model->tokenizer() : nullptr;
  if (tokenizer && tokenizer->identity() != dataset.tokenizer_identity()) {
    // A run from scratch is refused with the other checks on its data.
    if (!request.step.model.from) return dataset.tokenizer();
    throw InputError(
        "{0} was made with the tokenizer {1}, but {2} has {3}; prepare it with [[tokenizer={2}]]",
        dataset.folder().string(), dataset.tokenizer_identity(), *request.step.model.from,
        tokenizer->identity());
  }
  if (!tokenizer) tokenizer = dataset.tokenizer();
  if (dataset.is_chat()) {
    const std::string& own = tokenizer->vocabulary().chat_template;
    const std::string& learnt = dataset.tokenizer()->vocabulary().chat_template;
    const bool is_same = recognize_template(own) == recognize_template(learnt);
    if (!is_same && !own.empty())
      warn(
          "{} was written with another chat template than the model's, and the checkpoints will have that "
          "one",
          dataset.folder().string());
    return with_chat_template(*tokenizer, is_same ? own : learnt);
  }
  if (tokenizer) return tokenizer;
  // Other tools' shards only name theirs. Training can do without it.
  try {
    return load_tokenizer(dataset.tokenizer_identity());
  } catch (const Error& error) {
    warn("there will be no samples, and no tokenizer in the checkpoints: {}", error.what());
    return nullptr;
  }
}

// A mistake in what only watches is refused before a new run, when nothing can be lost.
bool can_watch(const RunStart& start, const std::function<void()>& check) {
  try {
    check();
    return true;
  } catch (const InputError& error) {
    if (!start.is_restart()) throw;
    warn("{}. Going on without that", error.what());
    return false;
  }
}

}  // namespace

RunSetup::RunSetup(const RunRequest& request, Runtime& on)
    : runtime(on),
      start(request, runtime.communicator()),
      data(start.request().sources()),
      plan(make_plan()),
      windows(data, plan.config.windows),
      hooks(hooks_of(plan.config, tokenizer.get(), plan.tasks)) {
  plan.require_fit();
  if (plan.config.step.dpo_beta && start.has_new_reference()) require_suitable_reference(*this);
  std::erase_if(hooks, [&](const std::unique_ptr<Hook>& hook) {
    return !can_watch(start, [&] { hook->open(data, plan.machine.traits, plan.memory); });
  });
  check_agreement(runtime, plan, data.identity());
}

void RunSetup::open_frozen_models(const std::optional<ModelFiles>& from) {
  const RunRequest& request = start.request();
  if (request.step.lora.rank) {
    if (!from) throw InputError("[[lora]] needs a model to adapt; add [[from=MODEL]]");
    base = from->base();
    base_record = from->checked_base();
  }
  if (!request.objective.teacher) return;
  teacher.emplace(*request.objective.teacher);
  if (const auto theirs = teacher->tokenizer();
      theirs && theirs->identity() != data.leader().tokenizer_identity()) {
    throw InputError(
        "the teacher {0} has the tokenizer {1}, and the data {2}; they must share one vocabulary. Prepare "
        "the data with [[tokenizer={0}]]",
        *request.objective.teacher, theirs->identity(), data.leader().tokenizer_identity());
  }
  teacher_identity = teacher->identity();
}

// The pretrained model is open only here, since it may be a checkpoint that the run will remove.
RunPlan RunSetup::make_plan() {
  const RunRequest& request = start.request();
  const std::optional<ModelFiles> from = start.pretrained_model();
  tokenizer = run_tokenizer(request, data.leader(), from ? from : start.resumed_model());
  open_frozen_models(from);
  Environment environment{input_facts(&data, from ? std::optional(from->facts()) : std::nullopt),
                          open_machine(runtime, request.step)};
  if (teacher) environment.inputs.teacher = teacher->facts();
  RunConfig config = resolve(request, environment);
  const bool can_stop_early = can_watch(start, [&] {
    if (config.guards.patience > 0 && (config.watch.eval_every == 0 || !environment.inputs.has_validation))
      throw InputError(
          "[[patience]] needs validation: data with a validation split, and [[eval-every]] above 0");
  });
  if (!can_stop_early) config.guards.patience = 0;
  can_watch(start, [&] {
    if (!config.watch.tasks.empty() && config.watch.task_every == 0 && !request.watch.eval_task_every)
      throw InputError("with [[eval-every=0]], [[eval-task]] would never run; add [[eval-task-every=N]]");
  });
  start.check(config, data);
  start.check_teacher(teacher_identity);
  warn_of_idle_settings(request, environment, config);
  return plan_run_with_tasks(std::move(config), environment.machine,
                             {.tokenizer = tokenizer.get(), .is_new_run = !start.is_restart()},
                             runtime.communicator());
}

}  // namespace gptsmith
