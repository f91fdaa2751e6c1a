#include "plan/planner.h"

#include <algorithm>

namespace gptsmith {
namespace {

// The least value in [low, high] for which `holds` is true, given that it is true from there on and of
// `high`.
template <typename Predicate>
int64_t least_where(int64_t low, int64_t high, const Predicate& holds) {
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return high;
}

// Searches the recomputation policies for one micro-batch and head chunk. The layers are alike, so only
// the number of layers at each level matters, and blocks drop their inputs only once all else is dropped.
class PolicySearch {
 public:
  PolicySearch(MemoryEstimator& estimator, MemoryLayout layout, int64_t budget = 0)
      : estimator_(estimator),
        layout_(std::move(layout)),
        layers_(estimator.config().model.layers),
        budget_(budget) {}

  MemoryPlan leanest() { return segmented(leanest_segments({}), {}); }

  // Replaces `best` with any policy that fits and takes less work.
  void improve(MemoryPlan& best) {
    const MemoryPlan all_full = layered(layers_, 0);
    if (fits(all_full)) {
      try_layered(best);
    } else if (all_full.work < best.work && fits(leanest())) {
      // The last block is rebuilt as soon as the head is done, so it may keep more at no cost in memory.
      for (const RecomputePolicy& last : {RecomputePolicy{}, {Recompute::selective}, {Recompute::none}}) {
        if (std::ssize(last) < layers_) try_segmented(last, best);
      }
    }
  }

 private:
  // One more layer at full can spare several at selective, so the fewest at full is only where to start.
  void try_layered(MemoryPlan& best) {
    int64_t full =
        least_where(0, layers_, [&](int64_t count) { return fits(layered(count, layers_ - count)); });
    for (; full <= layers_ && layered(full, 0).work < best.work; ++full) {
      const auto fits_with = [&](int64_t selective) { return fits(layered(full, selective)); };
      offer(layered(full, least_where(0, layers_ - full, fits_with)), best);
    }
  }

  void try_segmented(const RecomputePolicy& last, MemoryPlan& best) {
    const int64_t most = layers_ - std::ssize(last);
    const auto fits_dropping = [&](int64_t inputs) { return fits(segmented(most - inputs, last)); };
    offer(segmented(most - least_where(0, most - leanest_segments(last), fits_dropping), last), best);
  }

  // Where the logits are the peak, fewer segments than the square root still save memory.
  int64_t leanest_segments(const RecomputePolicy& last) {
    const auto bytes = [&](int64_t segments) { return segmented(segments, last).needed_bytes(); };
    int64_t segments = square_root_segments(layers_ - std::ssize(last));
    while (segments > 1 && bytes(segments - 1) < bytes(segments)) --segments;
    return segments;
  }

  MemoryPlan layered(int64_t full, int64_t selective) {
    layout_.recompute = layered_policy(layers_, full, selective);
    return estimator_.measure(layout_);
  }

  // `last` holds the level of the last layer, or nothing if that layer is part of a segment.
  MemoryPlan segmented(int64_t segments, const RecomputePolicy& last) {
    layout_.recompute = segmented_policy(layers_ - std::ssize(last), segments);
    layout_.recompute.insert(layout_.recompute.end(), last.begin(), last.end());
    return estimator_.measure(layout_);
  }

  bool fits(const MemoryPlan& plan) const { return plan.needed_bytes() <= budget_; }
  void offer(const MemoryPlan& plan, MemoryPlan& best) const {
    if (fits(plan) && plan.work < best.work) best = plan;
  }

  MemoryEstimator& estimator_;
  MemoryLayout layout_;
  int64_t layers_;
  int64_t budget_;
};

// Where a back end limits them, a model with much to keep for each token takes half as many. Beside a
// gibibyte or more, the time that this costs is too little to measure.
int64_t most_micro_batch_tokens(MemoryEstimator& estimator) {
  constexpr int64_t kMuchForAToken = 3 * kMiB / 4;
  const Traits& traits = estimator.traits();
  if (traits.micro_batch_tokens == 0) return traits.useful_tokens;
  const StepConfig& config = estimator.config();
  const auto bytes_at = [&](int64_t full_layers) {
    return estimator.measure({.recompute = layered_policy(config.model.layers, full_layers, 0)})
        .footprint.activation_bytes;
  };
  const bool keeps_much = bytes_at(0) - bytes_at(config.model.layers) > kMuchForAToken * config.context;
  const int64_t tokens = traits.micro_batch_tokens / (keeps_much ? 2 : 1);
  // Each expert's products get only their share of the tokens.
  const std::optional<ExpertsConfig>& experts = config.model.experts;
  return experts ? std::min(traits.useful_tokens, tokens * experts->count / experts->active) : tokens;
}

// Packed weights save a few percent, less than anything else that memory buys, so they get what is left.
MemoryPlan with_packed_weights(MemoryEstimator& estimator, const MemoryPlan& plan, int64_t budget) {
  const StepConfig& config = estimator.config();
  const bool repeats = config.model.is_frozen || config.most_lane_windows() > plan.layout.micro_batch ||
                       config.lanes > estimator.ranks();
  if (!repeats || !estimator.traits().packed_floats) return plan;
  MemoryLayout layout = plan.layout;
  layout.packs_weights = true;
  const MemoryPlan packed = estimator.measure(layout);
  return packed.needed_bytes() <= budget ? packed : plan;
}

}  // namespace

// For each number of micro-batches in a lane, the size that makes them most even.
std::vector<int64_t> micro_batch_choices(MemoryEstimator& estimator, const LayoutRequest& request) {
  const int64_t lane_windows = estimator.config().most_lane_windows();
  if (request.micro_batch) return {std::min(*request.micro_batch, lane_windows)};
  std::vector<int64_t> choices;
  const int64_t tokens = most_micro_batch_tokens(estimator);
  for (int64_t most = std::max<int64_t>(1, tokens / estimator.config().context); most > 0;
       most = choices.back() - 1) {
    choices.push_back(divide_up(lane_windows, divide_up(lane_windows, most)));
  }
  return choices;
}

std::vector<int64_t> head_row_choices(const MemoryEstimator& estimator, const LayoutRequest& request,
                                      int64_t micro_batch) {
  if (request.head_rows) return {*request.head_rows};
  const int64_t tokens = micro_batch * estimator.config().context;
  std::vector<int64_t> choices = {
      round_up(std::min(estimator.traits().useful_head_rows, tokens), kHeadGranule)};
  while (choices.back() > kHeadGranule) choices.push_back(round_up(choices.back() / 2, kHeadGranule));
  return choices;
}

MemoryPlan leanest_plan(MemoryEstimator& estimator, const LayoutRequest& request) {
  MemoryLayout layout{.micro_batch = micro_batch_choices(estimator, request).back()};
  layout.head_rows = head_row_choices(estimator, request, layout.micro_batch).back();
  if (!request.recompute) return PolicySearch(estimator, layout).leanest();
  layout.recompute = *request.recompute;
  return estimator.measure(layout);
}

std::optional<MemoryPlan> best_plan(MemoryEstimator& estimator, const LayoutRequest& request,
                                    int64_t budget) {
  MemoryPlan best = leanest_plan(estimator, request);
  if (best.needed_bytes() > budget) return std::nullopt;

  // A layout's work without recomputation bounds it from below, so the ones that fit as they are go first.
  const RecomputePolicy least =
      request.recompute.value_or(layered_policy(estimator.config().model.layers, 0, 0));
  std::vector<MemoryPlan> too_large;
  for (const int64_t micro_batch : micro_batch_choices(estimator, request)) {
    for (const int64_t head_rows : head_row_choices(estimator, request, micro_batch)) {
      MemoryPlan plan = estimator.measure({micro_batch, head_rows, least});
      if (plan.work >= best.work) break;
      if (plan.needed_bytes() <= budget) {
        best = std::move(plan);
        break;
      }
      too_large.push_back(std::move(plan));
    }
  }
  for (auto plan = too_large.rbegin(); !request.recompute && plan != too_large.rend(); ++plan) {
    if (plan->work < best.work) PolicySearch(estimator, plan->layout, budget).improve(best);
  }
  return with_packed_weights(estimator, best, budget);
}

int64_t largest_micro_batch(const Traits& traits, StepConfig config, int ranks, const Footprint& side_work,
                            MemoryLayout layout, int64_t budget) {
  const int64_t step_windows = config.windows;
  const auto overflows = [&](int64_t windows) {
    layout.micro_batch = windows;
    config.windows = round_up(step_windows, windows * config.lanes);
    return MemoryEstimator(traits, config, ranks, side_work).measure(layout).needed_bytes() > budget;
  };
  const int64_t too_many = kMostMicroBatchTokens / config.context + 1;
  int64_t above = 1;
  while (above < too_many && !overflows(above)) above *= 2;
  return least_where(above / 2 + 1, std::min(above, too_many), overflows) - 1;
}

}  // namespace gptsmith
