#pragma once

#include <memory>

#include "backend/cuda/kernels/kernels.h"

namespace gptsmith::cuda {

// Matrix products by cuBLASLt. Each takes the first algorithm that the library's heuristic offers, so the
// choice follows from the shapes, the card and the library's version, and never from timing.
class Cublas {
 public:
  // With `use_tf32`, f32 operands are rounded to TF32 for the tensor cores.
  explicit Cublas(bool use_tf32);
  ~Cublas();

  // Uses the first matmul_scratch() bytes of the scratch. False, with nothing done, if there is no algorithm.
  bool try_run(const Product& product, const Queue& queue);
  size_t version() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gptsmith::cuda
