#include "run/run.h"

#include <array>

#include "core/events.h"
#include "run/noise.h"

namespace gptsmith {

std::optional<StepReport> Run::take_step() {
  while (true) {
    run_hooks();
    poll_requests();
    save_if_due(is_over());
    if (is_over()) return std::nullopt;
    if (health_.is_hopeless() && config_.guards.spike_z > 0) end_as_hopeless();

    const Stopwatch clock;
    StepStats stats = compute();
    checkpointer_.release_tensors();

    const Stopwatch checking;
    stats = guards_.confirmed(step_, stats, [&] { return compute(); });
    HealthState health = health_.with_batch(step_, cursor_.batch(), stats);
    const Verdict verdict = guards_.judge(step_, cursor_.batch(), stats, [&] { return evidence_on(stats); });
    check_seconds_ += checking.seconds();
    if (verdict == Verdict::give_up)
      end_as_diverged(fmt::format("the loss or its gradient is not finite at step {}", step_ + 1));

    is_between_steps_ = false;
    if (verdict == Verdict::rewind) {
      rewind();
    } else {
      cursor_.advance();
    }
    cursor_.pass_over(guards_.state().rewinds);
    is_between_steps_ = verdict != Verdict::apply;
    if (verdict != Verdict::apply) continue;

    const StepReport report = update(stats, std::move(health), clock);
    run_hooks();
    return report;
  }
}

StepStats Run::compute() {
  const StepStats stats =
      trainer_.compute(memory_.arena(), setup_.plan.memory.layout, step_, reader_of(cursor_.batch()));
  failure_.raise_on_all(cluster_.communicator);
  return stats;
}

ProbeLoss Run::probe(const FittedBatch& fitted) {
  const ProbeLoss loss = trainer_.probe(memory_.arena(), fitted.step, reader_of(fitted.batch));
  failure_.raise_on_all(cluster_.communicator);
  return loss;
}

Evidence Run::evidence_on(const StepStats& stats) {
  Evidence evidence{health_.assess(true)};
  if (stats.loss <= health_.untrained_loss() || evidence.model.health == Health::diverged) return evidence;
  const StepConfig& step = config_.step;
  Batch batch = Batch::blank(step.probe_windows(), step.context);
  const WindowReader read = reader_of(cursor_.batch());
  for (int64_t window = 0; window < step.probe_windows(); ++window) read(window, batch, window);
  failure_.raise_on_all(cluster_.communicator);
  evidence.is_noise = is_noise(batch.tokens);
  return evidence;
}

// Where there are other ranks, a window that cannot be read stays blank until they can be told.
WindowReader Run::reader_of(int64_t batch) {
  if (cluster_.ranks() == 1) return cursor_.reader(batch);
  return [this, read = cursor_.reader(batch)](int64_t index, Batch& windows, int64_t place) {
    failure_.attempt([&] { read(index, windows, place); });
  };
}

StepReport Run::update(const StepStats& stats, HealthState health, const Stopwatch& clock) {
  const double rate = config_.schedule.rate(step_);
  const bool begins_to_diverge =
      health.bad_checks == HealthCheck::kLastingChecks && health.bad_checks > health_.state().bad_checks;
  trainer_.apply(stats, step_++, rate);
  health_.adopt(std::move(health));
  loss_ = stats.loss;
  best_loss_.note_update();
  owes_hooks_ = has_due_hook();
  is_between_steps_ = true;

  const double seconds = clock.seconds();
  const StepReport report{.step = step_,
                          .stats = stats,
                          .rate = rate,
                          .seconds = seconds,
                          .tokens_per_s = static_cast<double>(config_.step.tokens()) / seconds};
  metrics_.step(report, cursor_.epochs(), config_);
  if (begins_to_diverge)
    metrics_.intervention(
        step_, "diverging",
        fmt::format("the run is diverging: {}. Its last healthy checkpoint is kept", describe_rise()));
  seconds_timed_ += seconds;
  ++steps_timed_;
  return report;
}

bool Run::has_due_hook() const {
  return std::ranges::any_of(setup_.hooks, [&](const auto& hook) { return is_due(*hook); });
}

// A save that has been asked for comes first. A request to stop breaks them off, and then they are all owed
// to the next start.
void Run::run_hooks() {
  if (!owes_hooks_) return;
  poll_requests();
  if (stop_reason_ != 0) return;
  if (is_save_requested_) save_if_due(false);

  BestLoss best_loss = best_loss_;
  const HookContext context{step_,    trainer_,  memory_.arena(), cluster_.communicator,
                            metrics_, best_loss, interrupts_,     reference_.val};
  for (const auto& hook : setup_.hooks) {
    if (!is_due(*hook)) continue;
    hook->run(context);
    poll_requests();
    if (stop_reason_ != 0) return;
  }
  best_loss_ = best_loss;
  owes_hooks_ = false;
}

void Run::rewind() {
  const std::vector<BatchRange> cuts = guards_.state().rewinds;
  restore(checkpointer_.find_rewind_point(cuts.back().begin, guards_.state()), &cuts);
  checkpointer_.remove_later_checkpoints();
  metrics_.take_back({checkpointer_.saved_step(), !owes_hooks_});
}

// Notes what the clock or the client asks for on any rank, and whether the folder is still there.
void Run::poll_requests() {
  constexpr size_t kLostFolder = Interrupts::kMostReasons;
  std::array<double, kLostFolder + 1> requests = {};  // By reason to stop, with a save at 0.
  if (interrupts_.take_save_request() || checkpointer_.is_time_to_save()) requests[0] = 1;
  if (const int reason = interrupts_.stop_reason(); reason != 0) requests.at(reason) = 1;
  if (folder_.is_removed()) requests[kLostFolder] = 1;
  cluster_.communicator.sum(requests);
  for (int reason = 1; reason < Interrupts::kMostReasons; ++reason) {
    if (requests.at(reason) > 0) stop_reason_ = reason;
  }
  is_save_requested_ |= requests[0] > 0;
  if (requests[kLostFolder] > 0) require_folder();
}

SaveOccasion Run::occasion(bool is_last) const {
  return {.step = step_,
          .is_requested = is_save_requested_,
          .is_last = is_last,
          .is_best = best_loss_.state().loss && best_loss_.state().best_step == step_,
          .rewind_reach = guards_.rewind_reach(cursor_.batch())};
}

void Run::save_if_due(bool is_last) {
  const SaveOccasion now = occasion(is_last);
  is_save_requested_ = false;
  if (!checkpointer_.is_due(now, [this] { return state(); })) return;
  const Stopwatch checking;
  if (!trainer_.has_finite_weights()) {
    if (is_last)
      end_as_diverged(fmt::format("the weights are not finite after step {}, and were not saved", step_));
    return;  // The guards will rewind, or give up.
  }
  const Assessment assessment = health_.assess();
  check_seconds_ += checking.seconds();
  checkpointer_.save(state(), assessment, now);
  metrics_.note_save();
}

bool Run::is_out_of_patience() const {
  const int64_t patience = config_.guards.patience;
  return patience > 0 && best_loss_.state().evaluations_since_best >= patience &&
         step_ < config_.schedule.steps;
}

}  // namespace gptsmith
