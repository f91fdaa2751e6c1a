#include "train/validation.h"

#include "eval/likelihood.h"

namespace gptsmith {
namespace {

Footprint scoring_footprint(const Traits& traits, const ModelConfig& config, const ScorerOptions& options) {
  return model_footprint(traits, config, [&](const Gpt2& model) { Scorer(model, options).rehearse(); });
}

}  // namespace

Footprint least_scoring_footprint(const Traits& traits, const StepShape& shape) {
  return scoring_footprint(traits, shape.model, {.context = shape.window});
}

ScorerOptions scoring_within(const Traits& traits, const StepShape& shape, const MemoryPlan& plan) {
  for (int64_t rows = plan.layout.micro_batch; rows > 0; rows /= 2) {
    const ScorerOptions options{
        .context = shape.window, .batch_tokens = rows * shape.window, .head_rows = plan.layout.head_rows};
    Footprint both = scoring_footprint(traits, shape.model, options);
    both.include(plan.footprint);
    if (both.total_bytes() == plan.footprint.total_bytes()) return options;
  }
  return {.context = shape.window};
}

Validation::Validation(const Dataset& dataset, const WatchSettings& settings, int64_t window,
                       const ScorerOptions& scoring)
    : every_(settings.eval_every.value()), scoring_(scoring) {
  if (every_ > 0 && dataset.tokens(Split::val) > 1)
    task_ = loss_task(dataset, Split::val, window, settings.eval_tokens);
}

ValidationLoss Validation::run(const Gpt2& model, Communicator& communicator) const {
  const Report report = task_->report(Scorer(model, scoring_).score(*task_, communicator));
  return {.loss = report.figures.front().value, .tokens = report.count};
}

}  // namespace gptsmith
