#pragma once

#include <memory>

#include "model/frozen_weights.h"
#include "model/model.h"

namespace gptsmith {

// A model's weights on a device: the frozen ones, and of the others the f32 master values and, if the back
// end multiplies at a lower precision, a copy in that type. They start as zeros.
class Weights {
 public:
  Weights(Backend& backend, const ModelConfig& config, FrozenType frozen_type = {});
  // A second set of master values, which shares the other's frozen weights.
  Weights(Backend& backend, const Weights& other)
      : Weights(backend, Transformer(other.config()), other.frozen_) {}

  const ParameterTable& table() const { return transformer_.parameters(); }
  const ModelConfig& config() const { return transformer_.config(); }
  const Tensor& master() const { return master_; }
  const Tensor& low_precision() const { return low_precision_; }  // Absent if the back end takes f32.
  int64_t trained_bytes() const { return master_.bytes() + low_precision_.bytes(); }
  int64_t bytes() const { return trained_bytes() + frozen_->bytes(); }

  // It refers to these weights.
  Model model(Backend& backend, Arena& arena) const { return {transformer_, {backend, arena, views_}}; }

  // Draws the initial values of those that are trained, which depend on the seed and the shape alone.
  void initialize(Backend& backend, uint64_t seed, int threads) const;
  void fill_frozen(Backend& backend, const ValueSource& values) const {
    frozen_->fill(backend, table(), values);
  }
  // Call after writing to master().
  void refresh_low_precision(Backend& backend) const;

 private:
  Weights(Backend& backend, Transformer transformer, std::shared_ptr<const FrozenWeights> frozen,
          FrozenType frozen_type = {});

  Transformer transformer_;
  std::shared_ptr<const FrozenWeights> frozen_;
  Storage master_;
  Storage low_precision_;
  WeightViews views_;
};

}  // namespace gptsmith
