// Fitting a run into a memory budget with the least extra work.
#pragma once

#include <optional>

#include "plan/estimator.h"
#include "plan/recompute.h"

namespace gptsmith {

// The parts of a layout that the user has decided. The planner chooses the rest.
struct LayoutRequest {
  std::optional<int64_t> micro_batch;
  std::optional<int64_t> head_rows;
  std::optional<RecomputePolicy> recompute;
  // Whether `recompute` is only what an earlier start of the run chose, so that another may take its place.
  bool recompute_may_change = false;
};

// The choices that the planner has, largest first.
std::vector<int64_t> micro_batch_choices(MemoryEstimator& estimator, const LayoutRequest& request);
std::vector<int64_t> head_row_choices(const MemoryEstimator& estimator, const LayoutRequest& request,
                                      int64_t micro_batch);

// The plan with the least work whose needed_bytes() are within the budget.
std::optional<MemoryPlan> best_plan(MemoryEstimator& estimator, const LayoutRequest& request, int64_t budget);

// The plan that needs the least memory.
MemoryPlan leanest_plan(MemoryEstimator& estimator, const LayoutRequest& request);

// The most windows at a time that fit, whatever the step's size, or 0. It tries up to kMostMicroBatchTokens.
int64_t largest_micro_batch(const Traits& traits, StepConfig config, int ranks, const Footprint& side_work,
                            MemoryLayout layout, int64_t budget);

constexpr int64_t kMostMicroBatchTokens = 1 << 20;

}  // namespace gptsmith
