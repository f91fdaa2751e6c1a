#pragma once

#include "memory/storage.h"
#include "model/parameters.h"

namespace gptsmith {

// A model's weights on a device: the f32 master values and, if the back end multiplies in a narrower type,
// a copy in that type. They start as zeros.
class Weights {
 public:
  Weights(Backend& backend, const ModelConfig& config);

  const ParameterTable& table() const { return table_; }
  const ModelConfig& config() const { return table_.config(); }
  const Tensor& master() const { return master_; }
  const Tensor& narrow() const { return narrow_; }  // Absent if the back end takes f32.
  int64_t bytes() const { return master_.bytes() + narrow_.bytes(); }

  // What the model computes with.
  const Parameters& views() const { return views_; }

  // GPT-2's initial values. They depend on the seed and the shape alone.
  void initialize(Backend& backend, uint64_t seed, int threads) const;
  // Call after writing to master().
  void refresh_narrow(Backend& backend) const;

 private:
  ParameterTable table_;
  Storage master_;
  Storage narrow_;
  Parameters views_;
};

}  // namespace gptsmith
