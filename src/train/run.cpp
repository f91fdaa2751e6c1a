#include "train/run.h"

#include <cmath>

#include "core/error.h"
#include "core/stopwatch.h"
#include "io/files.h"
#include "model/model_files.h"

namespace gptsmith {

namespace {

static_assert(kUnscoredTarget == kIgnoredTarget);

WindowSpans row_of(Batch& batch, int64_t row, int64_t window) {
  const auto part = [&](std::vector<int32_t>& values) {
    return std::span(values).subspan(row * window, window);
  };
  return {.tokens = part(batch.tokens), .targets = part(batch.targets), .positions = part(batch.positions)};
}

}  // namespace

Run::Run(Backend& backend, const Cluster& cluster, const RunPlan& plan)
    : backend_(backend),
      cluster_(cluster),
      plan_(plan),
      schedule_(plan.settings.schedule()),
      trainer_(backend, cluster, plan.shape),
      memory_(backend, plan.memory.footprint) {
  if (cluster.rank() == 0) {
    metrics_ = Metrics(Path(plan.settings.out.value()) / "metrics.jsonl", schedule_.steps,
                       plan.settings.watch.log_every);
  }
}

RunOutcome Run::train() {
  const int64_t last = std::min(schedule_.steps, plan_.settings.length.stop_at.value_or(schedule_.steps));
  // A fresh model's loss is known to be ln(vocabulary); a pretrained one's is the figure to beat.
  if (plan_.settings.step.model.from && plan_.validation.is_due(0, false)) validate();
  while (step_ < last) {
    take_step();
    const bool is_end = step_ == schedule_.steps;
    if (plan_.validation.is_due(step_, is_end)) validate();
    if (plan_.previews.is_due(step_, is_end) && cluster_.rank() == 0) {
      metrics_.samples(step_, plan_.settings.watch.sample_prompt,
                       plan_.previews.run(trainer_.model(memory_.arena())));
    }
  }
  save();
  return outcome_;
}

void Run::take_step() {
  const Stopwatch clock;
  const StepShape& shape = plan_.shape;
  const StepGradient gradient = trainer_.compute(
      memory_.arena(), plan_.memory.layout, step_, [&](int64_t step_row, Batch& batch, int64_t row) {
        plan_.windows.read(step_ * shape.rows + step_row, row_of(batch, row, shape.window));
      });
  if (!std::isfinite(gradient.loss + gradient.norm)) {
    throw Error("the loss or its gradient is not finite at step {}; try a lower --lr", step_ + 1);
  }
  const double rate = schedule_.rate(step_);
  trainer_.apply(gradient, step_++, rate);

  const double seconds = clock.seconds();
  const auto tokens = static_cast<double>(shape.tokens());
  metrics_.step({.step = step_,
                 .gradient = gradient,
                 .rate = rate,
                 .seconds = seconds,
                 .tokens_per_s = tokens / seconds});
  seconds_timed_ += seconds;
  outcome_.tokens_per_s = static_cast<double>(++steps_timed_) * tokens / seconds_timed_;
  outcome_.loss = gradient.loss;
  outcome_.step = step_;
}

void Run::validate() {
  const ValidationLoss result = plan_.validation.run(trainer_.model(memory_.arena()), cluster_.communicator);
  metrics_.validation(step_, result.loss, result.tokens);
  outcome_.val_loss = result.loss;
}

void Run::save() {
  const Path run = plan_.settings.out.value();
  const Path name = Path("checkpoints") / fmt::format("step-{:06}", step_);
  outcome_.checkpoint = run / name;
  if (cluster_.rank() != 0) return;
  StagedFolder folder(outcome_.checkpoint);
  save_model(folder.path(), backend_, weights(),
             {.tokenizer = plan_.tokenizer.get(), .dropout = plan_.shape.dropout});
  folder.commit();
  write_link(run / "latest", name);
}

}  // namespace gptsmith
