#include "train/validation.h"

#include <algorithm>

#include "eval/likelihood.h"

namespace gptsmith {
namespace {

Footprint scoring_footprint(const Traits& traits, const ModelConfig& config, const ScorerOptions& options) {
  return model_footprint(traits, config, [&](const Gpt2& model) { Scorer(model, options).rehearse(); });
}

}  // namespace

Footprint least_scoring_footprint(const Traits& traits, const StepShape& shape) {
  return scoring_footprint(traits, shape.model, {.batch_tokens = shape.window});
}

ScorerOptions scoring_within(const Traits& traits, const StepShape& shape, const MemoryPlan& plan) {
  for (int64_t rows = plan.layout.micro_batch; rows > 0; rows /= 2) {
    const ScorerOptions options{.batch_tokens = rows * shape.window, .head_rows = plan.layout.head_rows};
    Footprint both = scoring_footprint(traits, shape.model, options);
    both.include(plan.footprint);
    if (both.total_bytes() == plan.footprint.total_bytes()) return options;
  }
  return {.batch_tokens = shape.window};
}

Validation::Validation(const Dataset& dataset, const WatchSettings& settings, int64_t window,
                       const ScorerOptions& scoring)
    : every_(settings.eval_every.value()), scoring_(scoring) {
  window =
      std::min(window, dataset.tokens(Split::val) - 1);  // A split shorter than a row is still worth scoring.
  if (every_ == 0 || window < 1) return;
  task_ = loss_task(Windows(dataset, Split::val, {.context = window, .shuffle = false}), window,
                    divide_up(settings.eval_tokens.value(), window));
}

ValidationLoss Validation::run(const Gpt2& model, Communicator& communicator) const {
  std::vector<double> sums;
  for (const Outcome& outcome :
       Scorer(model, scoring_).score(*task_, {communicator.rank(), communicator.ranks()})) {
    sums.insert(sums.end(), {outcome.loss, outcome.tokens});
  }
  communicator.sum(sums);
  double loss = 0;
  double tokens = 0;
  for (size_t i = 0; i < sums.size(); i += 2) {
    loss += sums[i];
    tokens += sums[i + 1];
  }
  return {.loss = loss / tokens, .tokens = static_cast<int64_t>(tokens)};
}

}  // namespace gptsmith
