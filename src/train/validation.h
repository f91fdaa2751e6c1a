// Scoring during a run, in the memory that the steps leave idle between them.
#pragma once

#include <memory>

#include "data/windows.h"
#include "eval/scorer.h"
#include "train/memory_gauge.h"
#include "train/settings.h"

namespace gptsmith {

// Of scoring one row at a time. A plan includes this much.
Footprint least_scoring_footprint(const Traits& traits, const StepShape& shape);
// The largest scoring batches that such a plan has room for.
ScorerOptions scoring_within(const Traits& traits, const StepShape& shape, const MemoryPlan& plan);

struct ValidationLoss {
  double loss = 0;
  int64_t tokens = 0;
};

// The loss on the same validation tokens each time, whatever the seed, the micro-batch or the ranks.
class Validation {
 public:
  Validation(const Dataset& dataset, const WatchSettings& settings, int64_t window,
             const ScorerOptions& scoring);

  // Never, if it is switched off or the data has no validation split.
  bool is_due(int64_t step, bool is_last) const { return task_ && (is_last || step % every_ == 0); }
  // The ranks share the work, and all get the result.
  ValidationLoss run(const Gpt2& model, Communicator& communicator) const;

 private:
  int64_t every_;
  ScorerOptions scoring_;
  std::unique_ptr<Task> task_;
};

}  // namespace gptsmith
