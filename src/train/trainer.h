// One training step: compute() finds the gradient, and apply() updates the weights with it.
#pragma once

#include <functional>
#include <vector>

#include "model/gpt2.h"
#include "train/gradients.h"
#include "train/optimizer.h"
#include "train/replica_check.h"
#include "train/weight_average.h"

namespace gptsmith {

// What a step computes.
struct StepShape {
  ModelConfig model;
  int64_t window = 0;  // Tokens in a row, at most the model's context.
  int64_t rows = 1;    // In a whole step, over all ranks. At least one a lane.
  int64_t lanes = 1;
  double dropout = 0;
  uint64_t seed = 0;
  OptimizerSettings optimizer;
  std::optional<double> average_decay;

  int64_t tokens() const { return rows * window; }
  int64_t first_row(int64_t lane) const { return lane * rows / lanes; }
  int64_t most_lane_rows() const { return divide_up(rows, lanes); }
};

// How it is cut up to fit in memory.
struct StepLayout {
  int64_t micro_batch = 1;  // Rows at a time.
  int64_t head_rows = kHeadGranule;
  std::vector<Recompute> recompute;  // One a layer.
};

struct StepGradient {
  double loss = 0;  // The mean over the scored tokens of the whole step; 0 if there are none.
  double norm = 0;  // Of that mean's gradient, before clipping.
  int64_t scored_tokens = 0;
  uint32_t checksum = 0;
};

// Fills row `row` of the batch with row `step_row` of the step.
using RowReader = std::function<void(int64_t step_row, Batch& batch, int64_t row)>;

class Trainer {
 public:
  // Allocates all that lasts from step to step. The weights start as zeros.
  Trainer(Backend& backend, const Cluster& cluster, const StepShape& shape);

  // Changes no weight or moment, so it can be repeated. It waits for the device once, at its end.
  StepGradient compute(Arena& arena, const StepLayout& layout, int64_t step, const RowReader& reader);
  // Does nothing if no token was scored.
  void apply(const StepGradient& gradient, int64_t step, double rate);

  // compute() is made of these calls. The planner rehearses one of each size rather than all.
  struct MicroBatch {
    int64_t step = 0;
    int64_t round = 0;
    int64_t first_row = 0;  // In the step.
    int64_t lane_row = 0;   // In the lane.
    bool ends_lane = true;
  };
  void run_micro_batch(Arena& arena, const StepLayout& layout, const Batch& batch, const MicroBatch& place);

  const StepShape& shape() const { return shape_; }
  const Weights& weights() const { return weights_; }
  Gradients& gradients() { return gradients_; }
  Optimizer& optimizer() { return optimizer_; }
  int64_t weights_bytes() const { return weights_.bytes() * (average_ ? 2 : 1) + replica_check_.bytes(); }
  const std::optional<WeightAverage>& average() const { return average_; }
  int64_t loss_bytes() const { return losses_.bytes(); }
  Gpt2 model(Arena& arena) const { return {backend_, arena, shape_.model, weights_.views()}; }

 private:
  int64_t run_lane(Arena& arena, const StepLayout& layout, MicroBatch place, int64_t lane,
                   const RowReader& reader);
  Tensor losses_at(int64_t round, int64_t lane_row, int64_t tokens) const;
  double total_loss();
  void share_weights();

  Backend& backend_;
  Cluster cluster_;
  StepShape shape_;
  Weights weights_;
  Gradients gradients_;
  Optimizer optimizer_;
  ReplicaCheck replica_check_;
  std::optional<WeightAverage> average_;
  Storage losses_;  // Of each token that this rank runs in a step.
};

}  // namespace gptsmith
