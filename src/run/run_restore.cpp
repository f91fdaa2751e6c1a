// How a run begins, or begins again: its parts, and their state.
#include "run/run.h"

#include "core/events.h"
#include "data/token_stream.h"
#include "data/window_source.h"
#include "run/frozen_models.h"
#include "run/stored_settings.h"

namespace gptsmith {
namespace {

RunSetup& with_open_folder(RunSetup& setup) {
  std::optional<Path> trunk;
  if (setup.start.checkpoint() && !setup.start.is_restart())
    trunk = run_around(setup.start.checkpoint()->folder());
  setup.start.open_folder(settings_text(setup.plan.stored_request()));
  if (setup.runtime.communicator().rank() == 0) {
    NamedMessages(setup.start.folder())([&] { keep_frozen_models(setup, trunk); });
  }
  if (setup.base || setup.plan.config.step.dpo_beta) setup.runtime.communicator().gather("");
  return setup;
}

ReferenceLosses unless_stopped(ReferenceLosses losses) {
  if (losses.stop_reason != 0) throw StoppedBeforeStart(losses.stop_reason);
  return losses;
}

// Whether batches that are close in the run's order can be more alike than others.
bool has_subjects(const RunSetup& setup) {
  return !setup.plan.config.windows.shuffle ||
         std::ranges::any_of(setup.data.sources(), [](const Mixture::Source& source) {
           return source.dataset.tokens(Split::train) > kSectionTokens;
         });
}

// Known by its length, and by its first document's title in GPT-2's tokens.
bool validates_on_fineweb_edu(const Mixture& data) {
  constexpr std::array<Token, 5> kStart = {50256, 464, 13362, 12091, 198};
  const Dataset& dataset = data.leader();
  if (data.is_mixed() || std::abs(dataset.tokens(Split::val) - 100'000'000) > 1'000'000) return false;
  std::array<Token, kStart.size()> start{};
  TokenStream(dataset.files(), dataset.manifest().shards, Split::val, dataset.vocab_size()).read(0, start);
  return start == kStart;
}

MonitorOptions monitor_options(RunSetup& setup, const RunClient& client) {
  const MemoryPlan& memory = setup.plan.memory;
  const ModelConfig& model = setup.plan.config.step.model;
  return {.run = setup.start.folder().path(),
          .start = {.program = std::string(library_version()),
                    .command = client.command,
                    .data_identity = setup.data.identity(),
                    .tokenizer = setup.data.leader().tokenizer_identity(),
                    .validates_on_fineweb_edu = validates_on_fineweb_edu(setup.data),
                    .hardware = setup.runtime.describe(),
                    .ranks = setup.plan.machine.ranks,
                    .parameters = parameter_count(model),
                    .vocab = model.vocab,
                    .memory = {{"weights", memory.weights_bytes},
                               {"gradients", memory.gradient_bytes},
                               {"optimizer", memory.optimizer_bytes},
                               {"activations", memory.activation_bytes},
                               {"workspace", memory.workspace_bytes}}}};
}

}  // namespace

Run::Run(RunSetup& setup, const RunClient& client)
    : setup_(with_open_folder(setup)),
      config_(setup.plan.config),
      backend_(setup.runtime.backend()),
      cluster_(setup.runtime.cluster()),
      interrupts_(client.interrupts),
      folder_(setup.start.folder()),
      named_(folder_),
      metrics_(cluster_.rank() == 0 ? Metrics(monitor_options(setup, client), client.observer) : Metrics()),
      reference_(unless_stopped(named_([&] { return reference_losses(setup, interrupts_); }))),
      trainer_(backend_, cluster_, config_.step, target_counts(setup.windows, config_.step)),
      memory_(backend_, setup.plan.memory.footprint),
      cursor_(setup.windows, config_.step, reference_.train),
      guards_(config_.guards, metrics_),
      health_(config_.step.model.vocab, has_subjects(setup),
              [this](const FittedBatch& fitted) { return probe(fitted); }),
      checkpointer_(setup.runtime, setup.plan, folder_.path(), tensors(), setup.tokenizer,
                    setup.base_record) {
  named_([&] {
    if (setup.base) trainer_.weights().fill_frozen(backend_, setup.base->values());
    if (setup.teacher) trainer_.teacher().value().fill_frozen(backend_, setup.teacher->values());
    restore(setup.start.checkpoint());
    setup.start.release_source();
    metrics_.take_back({checkpointer_.saved_step(), !owes_hooks_});
    note_start();
  });
}

// The report is written once more as the metrics go, and may warn.
Run::~Run() {
  const EventScope scope(named_);
  metrics_ = {};
}

RunState Run::state() const {
  return {.step = step_,
          .optimizer_updates = trainer_.optimizer().updates(),
          .loss = loss_,
          .owes_hooks = owes_hooks_,
          .teacher = setup_.teacher_identity,
          .data = cursor_.state(),
          .guards = guards_.state(),
          .health = health_.state(),
          .validation = best_loss_.state(),
          .saving = checkpointer_.state()};
}

TrainingTensors Run::tensors() {
  TrainingTensors all = {.table = &trainer_.weights().table(),
                         .weights = trainer_.weights().master(),
                         .optimizer = trainer_.optimizer().state()};
  if (trainer_.average()) all.average = trainer_.average()->values();
  return all;
}

// Gives each part its share of the checkpoint, or with none its initial state. Each brings that up to date
// with whatever the user has been allowed to change since. A rewind's `cuts` replace the stored ones.
void Run::restore(const std::optional<Checkpoint>& checkpoint, const std::vector<BatchRange>* cuts) {
  if (checkpoint) {
    checkpoint->load(backend_, tensors());
    trainer_.weights().refresh_low_precision(backend_);
  } else {
    initialize();
  }
  RunState stored = checkpoint ? checkpoint->state() : RunState();
  if (cuts != nullptr) stored.guards.rewinds = *cuts;
  const std::string& data = setup_.data.identity();
  const std::string order = order_identity(config_.settled, data);
  const RunRequest& now = config_.settled;
  const RunRequest then = checkpoint ? read_settings(checkpoint->settings_file()) : now;
  const bool has_new_data = data != stored.data.identity;
  // Losses under another objective say no more of the weights than those of other batches do.
  const bool has_new_rewards = then.objective.dpo_beta != now.objective.dpo_beta ||
                               then.objective.reference != now.objective.reference;
  const bool has_new_objective = has_new_rewards || (checkpoint && stored.teacher != setup_.teacher_identity);
  const bool has_new_order = order != stored.data.order.identity || has_new_objective;

  // A run with no record of health skipped by the spike alone. A rewind past those skips would undo them.
  if (!stored.health.best_loss && !stored.guards.skips.empty() &&
      stored.saving.assessment.health == Health::unknown)
    stored.guards.settled_batch = stored.data.batch;

  step_ = stored.step;
  loss_ = stored.loss;
  // A fresh model's loss is known to be ln(vocabulary); a pretrained one's is the figure to beat.
  owes_hooks_ = checkpoint ? stored.owes_hooks : !config_.from.empty() && has_due_hook();
  trainer_.optimizer().set_updates(stored.optimizer_updates);
  cursor_.restore(stored.data, step_, order);
  guards_.restore(stored.guards, {.batch = stored.data.batch,
                                  .settings_identity = mathematics_identity(now),
                                  .has_new_mathematics = has_new_data || has_new_objective ||
                                                         !changed_mathematics(then, now).empty(),
                                  .has_new_order = has_new_order});
  health_.restore(stored,
                  !has_new_order && then.step.update.dropout == now.step.update.dropout &&
                      then.step.update.sampled_softmax == now.step.update.sampled_softmax,
                  has_new_data);
  best_loss_.restore(stored.validation);
  if (checkpoint && (has_new_data || has_new_rewards || then.watch.eval_tokens != now.watch.eval_tokens))
    best_loss_.begin_again(step_);
  checkpointer_.restore(checkpoint ? &*checkpoint : nullptr);
}

void Run::initialize() {
  const auto from = config_.from.empty() ? std::nullopt : std::optional(ModelFiles(config_.from));
  if (from && (!config_.step.model.lora || from->is_adapter())) {
    from->load(backend_, trainer_.weights());
  } else {
    trainer_.weights().initialize(backend_, config_.step.seed, setup_.runtime.threads());
  }
  const TrainingTensors all = tensors();
  if (all.average) backend_.run(Copy{.source = all.weights, .target = all.average});
  if (trainer_.optimizer().updates() == 0) return;
  for (const StateRange& range : all.optimizer) backend_.run(Zero{.target = range.values});
}

void Run::note_start() {
  const RunStart& start = setup_.start;
  for (const std::string& fault : start.faults()) {
    metrics_.intervention(step_, "fallback", fmt::format("{}. Falling back to step {}", fault, step_));
  }
  if (const std::optional<Checkpoint>& checkpoint = start.checkpoint()) {
    metrics_.event(step_, start.is_restart() ? "resume" : "branch",
                   fmt::format("resuming from {}", checkpoint_folder(folder_.name(), step_).string()));
    for (const SettingChange& change :
         changed_mathematics(read_settings(checkpoint->settings_file()), config_.settled)) {
      metrics_.event(step_, "change", change.describe());
    }
    if (checkpoint->state().data.identity != setup_.data.identity()) {
      metrics_.event(step_, "change", "the data is now " + setup_.data.describe());
    }
  } else if (start.is_restart()) {
    metrics_.event(0, "resume",
                   start.request().start.back_to ? "starting again"
                                                 : "the run had saved no checkpoint, so it starts again");
  }
  if (checkpointer_.state().assessment.health == Health::diverged && !is_over() && cluster_.rank() == 0)
    warn("the run had diverged when this checkpoint was saved. {}", way_back());
}

}  // namespace gptsmith
