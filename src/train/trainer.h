// One training step: compute() finds the gradient, and apply() updates the weights with it.
#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "train/gradients.h"
#include "train/objective.h"
#include "train/optimizer.h"
#include "train/replica_check.h"
#include "train/weight_average.h"

namespace gptsmith {

struct StepStats {
  double loss = 0;            // The mean over the objective's terms in the whole step; 0 if there are none.
  double norm = 0;            // Of that mean's gradient, before clipping.
  int64_t scored_tokens = 0;  // Those terms. In DPO they are pairs.
  uint32_t checksum = 0;
  double probe_sum = 0;                                 // Of the losses in the probe windows.
  std::vector<std::pair<std::string, double>> figures;  // The objective's other means, and the balance loss.
  std::vector<double> expert_load;                      // [layers, experts]: how many tokens chose each.
};

struct ProbeLoss {
  double sum = 0;
  int64_t scored_tokens = 0;
};

// Fills window `place` of the batch with window `index` of the step.
using WindowReader = std::function<void(int64_t index, Batch& batch, int64_t place)>;

class Trainer {
 public:
  // Allocates all that lasts from step to step. The weights start as zeros. A sampled softmax draws by
  // `token_counts`, or evenly without them.
  Trainer(Backend& backend, const Cluster& cluster, const StepConfig& config,
          std::span<const int64_t> token_counts = {});

  // Changes no weight or moment, so it can be repeated. It waits for the device once, at its end.
  StepStats compute(Arena& arena, const MemoryLayout& layout, int64_t step, const WindowReader& reader);
  // Does nothing if no token was scored.
  void apply(const StepStats& stats, int64_t step, double rate);

  // The loss that the weights now have on the probe windows of an earlier step, with that step's dropout. It
  // is a forward pass alone, and may come between compute() and apply().
  ProbeLoss probe(Arena& arena, int64_t step, const WindowReader& reader);
  // As probe(), it may come between the two. Values whose squares overflow count as not finite.
  bool has_finite_weights() { return std::isfinite(gradients_.norm_of(weights_.master())); }

  // compute() and probe() are made of these calls. The planner rehearses one of each size rather than all.
  struct MicroBatch {
    int64_t step = 0;
    int64_t round = 0;
    int64_t first_window = 0;  // In the step.
    int64_t lane_window = 0;   // In the lane.
    bool ends_lane = true;
    const PackedWeights* packed = nullptr;
    std::span<double> figures;      // The lane's sums.
    std::span<double> expert_load;  // The rank's.
  };
  PackedWeights pack_weights(Arena& arena, const MemoryLayout& layout) const;
  void run_micro_batch(Arena& arena, const MemoryLayout& layout, const Batch& batch, const MicroBatch& place);
  void run_probe_window(Arena& arena, const Batch& batch, const MicroBatch& place);

  const StepConfig& config() const { return config_; }
  const Weights& weights() const { return weights_; }
  Gradients& gradients() { return gradients_; }
  Optimizer& optimizer() { return optimizer_; }
  const Optimizer& optimizer() const { return optimizer_; }
  const std::optional<Weights>& teacher() const { return teacher_; }
  int64_t weights_bytes() const;
  const std::optional<WeightAverage>& average() const { return average_; }
  int64_t loss_bytes() const { return losses_.bytes(); }
  Model model(Arena& arena) const { return weights_.model(backend_, arena); }

 private:
  int64_t run_lane(Arena& arena, const MemoryLayout& layout, MicroBatch place, int64_t lane,
                   const WindowReader& reader);
  std::vector<std::string> figure_names() const;
  Tensor losses_at(int64_t round, int64_t lane_window, int64_t tokens) const;
  DropoutMasks dropout_at(const MicroBatch& place) const;
  // Over the whole step, and over its probe windows.
  std::pair<double, double> total_losses();
  void share_weights();

  Backend& backend_;
  Cluster cluster_;
  StepConfig config_;
  std::optional<Weights> teacher_;
  std::unique_ptr<const Objective> objective_;
  Weights weights_;
  std::optional<PackedWeights> packed_base_;  // A frozen base is packed at the first step, for good.
  Gradients gradients_;
  Optimizer optimizer_;
  ReplicaCheck replica_check_;
  std::optional<WeightAverage> average_;
  Storage losses_;  // Of each token that this rank runs in a step.
};

}  // namespace gptsmith
