// A real trainer on the CPU, on rows made up from their index.
#pragma once

#include <cmath>
#include <numeric>

#include "backend/cpu/cpu_backend.h"
#include "plan/estimator.h"
#include "plan/recompute.h"

namespace gptsmith::test {

inline StepConfig small_shape() {
  return {.model = {.layers = 4, .heads = 3, .width = 24, .context = 65, .vocab = 65},
          .context = 65,
          .windows = 8,
          .seed = 7};
}

// With shared key-value heads, heads of a size of their own, and for Qwen3 an untied head.
inline ModelConfig awkward(const ModelConfig& shape, Architecture architecture) {
  ModelConfig model = shape.as(architecture);
  model.heads *= 2;
  model.head_size = 10;
  model.mlp_width = 35;
  model.has_tied_head = architecture != Architecture::qwen3;
  return model;
}

inline MemoryLayout layout_of(const StepConfig& shape, int64_t micro_batch,
                              std::string_view recompute = "none") {
  return {.micro_batch = micro_batch, .recompute = parse_policy(recompute, shape.model.layers)};
}

inline std::vector<float> floats_of(const Tensor& tensor) {
  return {tensor.as<float>(), tensor.as<float>() + tensor.count()};
}

class SmallRun {
 public:
  // Row r of every step scores only its first scored(r) tokens.
  std::function<int64_t(int64_t)> scored = [](int64_t) { return kMaxContext; };

  SmallRun(const StepConfig& shape, const MemoryLayout& layout,
           const cpu::Options& options = {.precision = Precision::fp32})
      : backend_(cpu::make_backend(options)),
        plan_(MemoryEstimator(backend_->traits(), shape, 1).measure(layout)),
        trainer_(*backend_, {alone_, alone_}, shape),
        memory_(*backend_, plan_.footprint) {
    trainer_.weights().initialize(*backend_, shape.seed, options.threads);
  }

  StepStats compute(int64_t step) {
    const StepConfig& shape = trainer_.config();
    return trainer_.compute(
        memory_.arena(), plan_.layout, step, [&](int64_t step_row, Batch& batch, int64_t row) {
          const RandomStream random = RandomStream(0, Purpose::benchmark).fork(step).fork(step_row);
          for (int64_t i = 0; i < shape.context; ++i) {
            const auto next = static_cast<int32_t>(random.below(i + 1, shape.model.vocab));
            batch.tokens[row * shape.context + i] = static_cast<int32_t>(random.below(i, shape.model.vocab));
            batch.targets[row * shape.context + i] = i < scored(step_row) ? next : kIgnoredTarget;
          }
        });
  }

  // Returns the weights afterwards.
  std::vector<float> train(int64_t steps) {
    for (int64_t step = 0; step < steps; ++step) trainer_.apply(compute(step), step, 1e-3);
    return weights();
  }

  // The slope of the first step's loss along its gradient, over the norm that it reports.
  double slope_over_norm() {
    const double norm = compute(0).norm;
    const std::vector<float> start = weights();
    const std::vector<float> direction = gradients();
    const double length =
        std::sqrt(std::inner_product(direction.begin(), direction.end(), direction.begin(), 0.0));
    const auto loss_at = [&](double distance) {
      auto* const moved = trainer_.weights().master().as<float>();
      for (size_t i = 0; i < start.size(); ++i)
        moved[i] = static_cast<float>(start[i] + distance * direction[i] / length);
      return compute(0).loss;
    };
    const double slope = (loss_at(1e-3) - loss_at(-1e-3)) / 2e-3;
    loss_at(0);
    return slope / norm;
  }

  std::vector<float> weights() const { return floats_of(trainer_.weights().master()); }
  std::vector<float> gradients() { return floats_of(trainer_.gradients().total()); }
  Trainer& trainer() { return trainer_; }
  const MemoryPlan& plan() const { return plan_; }
  int64_t arena_peak() { return memory_.arena().peak_bytes(); }

 private:
  std::unique_ptr<Backend> backend_;
  MemoryPlan plan_;
  SingleProcess alone_;
  Trainer trainer_;
  WorkingMemory memory_;
};

}  // namespace gptsmith::test
