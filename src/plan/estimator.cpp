#include "plan/estimator.h"

#include <set>

namespace gptsmith {
namespace {

constexpr int64_t kProcessBytes = 64 * kMiB;

}  // namespace

MemoryEstimator::MemoryEstimator(const Traits& traits, const StepConfig& config, int ranks,
                                 const Footprint& side_work)
    : backend_(traits), alone_(ranks), trainer_(backend_, {alone_, alone_}, config), side_work_(side_work) {
  trainer_.gradients().start_summary();
  trainer_.apply({.scored_tokens = 1}, 0, 0);
  Arena for_probe;
  trainer_.run_probe_window(for_probe, Batch::blank(1, config.context), {});

  fixed_ = {.weights_bytes = trainer_.weights_bytes(),
            .gradient_bytes = trainer_.gradients().bytes(),
            .optimizer_bytes = trainer_.optimizer().bytes(),
            .overhead_bytes = traits.runtime_bytes + (traits.host_memory ? kProcessBytes : 0),
            .footprint = side_work};
  fixed_.footprint.include({for_probe.peak_bytes(), backend_.workspace_bytes()});
}

MemoryPlan MemoryEstimator::measure(const MemoryLayout& layout) {
  MemoryPlan plan = fixed_;
  plan.layout = layout;
  Arena arena;
  backend_.reset();
  const PackedWeights packed = trainer_.pack_weights(arena, layout);
  plan.weights_bytes += packed.own_bytes();
  plan.footprint.include({.workspace_bytes = backend_.workspace_bytes()});

  // Micro-batches come in at most three sizes: the full one, and what is left of a longer and a shorter lane.
  const int64_t lane_windows = config().most_lane_windows();
  const int64_t full_size = std::min(layout.micro_batch, lane_windows);
  for (const int64_t windows :
       std::set{full_size, lane_windows % full_size, config().windows / config().lanes % full_size}) {
    if (windows == 0) continue;
    backend_.reset();
    trainer_.run_micro_batch(arena, layout, blank(windows), {.ends_lane = false, .packed = &packed});
    const int64_t count =
        windows == full_size ? lane_windows / full_size : int64_t{windows == lane_windows % full_size};
    const Cost cost = backend_.cost();
    plan.work += static_cast<double>(count) * (cost.flops + cost.bytes * traits().flops_per_byte);
    plan.footprint.include({arena.peak_bytes(), backend_.workspace_bytes()});
  }
  plan.activation_bytes = plan.footprint.activation_bytes + trainer_.loss_bytes();
  plan.workspace_bytes = plan.footprint.workspace_bytes;
  return plan;
}

const Batch& MemoryEstimator::blank(int64_t windows) {
  constexpr size_t kMostKept = 4;
  if (!blanks_.contains(windows)) {
    if (blanks_.size() == kMostKept) blanks_.clear();
    blanks_[windows] = Batch::blank(windows, config().context);
  }
  return blanks_[windows];
}

}  // namespace gptsmith
