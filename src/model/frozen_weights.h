// The weights that are not trained. They are kept once, in a narrow type, with no gradient or moments.
#pragma once

#include <map>

#include "memory/storage.h"
#include "model/parameters.h"

namespace gptsmith {

// How a CPU keeps them. A GPU has its own type for matrices.
struct FrozenType {
  DType stored = DType::f32;  // That of the model's files.
  bool is_q8 = false;         // Whether the linear layers are rounded to 8 bits.
};

class FrozenWeights {
 public:
  // They start as zeros.
  FrozenWeights(Backend& backend, const ParameterTable& table, FrozenType type);

  bool holds(const ParameterInfo& parameter) const { return views_.contains(parameter.id); }
  const Tensor& operator[](const ParameterInfo& parameter) const { return views_.at(parameter.id); }
  int64_t bytes() const { return memory_.bytes(); }

  // `table` is the constructor's.
  void fill(Backend& backend, const ParameterTable& table, const ValueSource& values) const;

 private:
  Storage memory_;
  std::map<ParameterId, Tensor> views_;
};

}  // namespace gptsmith
