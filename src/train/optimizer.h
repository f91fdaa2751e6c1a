// AdamW on one rank's share of the parameters.
#pragma once

#include "model/weights.h"
#include "train/shares.h"

namespace gptsmith {

struct OptimizerSettings {
  double beta1 = 0.9;
  double beta2 = 0.95;
  double weight_decay = 0.1;
  double clip = 1;  // 0 for none.
  DType state = DType::f32;
};

struct Update {
  Tensor gradients;  // Laid out as the share.
  double gradient_scale = 1;
  double rate = 0;
  RandomStream rounding;
};

class Optimizer {
 public:
  Optimizer(Backend& backend, const ParameterShare& share, const OptimizerSettings& settings)
      : backend_(backend),
        share_(share),
        settings_(settings),
        first_moment_(backend, settings.state, share.size),
        second_moment_(backend, settings.state, share.size) {}

  void apply(const Weights& weights, const Update& update);

  // The state that a checkpoint holds. The moments are laid out as the share.
  const ParameterShare& share() const { return share_; }
  const Tensor& first_moment() const { return first_moment_; }
  const Tensor& second_moment() const { return second_moment_; }
  int64_t updates() const { return updates_; }  // Fewer than the steps if some were skipped.
  void set_updates(int64_t updates) { updates_ = updates; }

  int64_t bytes() const { return first_moment_.bytes() + second_moment_.bytes(); }

 private:
  Backend& backend_;
  const ParameterShare& share_;
  OptimizerSettings settings_;
  Storage first_moment_;
  Storage second_moment_;
  int64_t updates_ = 0;
};

}  // namespace gptsmith
