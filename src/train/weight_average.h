#pragma once

#include <cmath>

#include "model/weights.h"

namespace gptsmith {

// An exponential moving average of the weights. Like Adam's moments it is corrected for its start, so the
// initial weights have no part in it.
class WeightAverage {
 public:
  WeightAverage(Backend& backend, const Weights& trained, double decay)
      : backend_(backend), weights_(backend, trained), decay_(decay) {}

  // Takes in the weights after update number `count`, from 1.
  void update(const Weights& current, int64_t count) {
    const double share = (1 - decay_) / (1 - std::pow(decay_, static_cast<double>(count)));
    backend_.run(Blend{.source = current.master(),
                       .weight = static_cast<float>(share),
                       .keep = static_cast<float>(1 - share),
                       .target = weights_.master()});
  }

  const Tensor& values() const { return weights_.master(); }
  Model model(Arena& arena) const {
    weights_.refresh_low_precision(backend_);
    return weights_.model(backend_, arena);
  }

 private:
  Backend& backend_;
  Weights weights_;
  double decay_;
};

}  // namespace gptsmith
