#pragma once

#include "ops/backend.h"

namespace gptsmith::cuda {

struct Card {
  std::string name;
  int capability = 0;  // 90 for compute capability 9.0.
  int multiprocessors = 0;
  std::string uuid;  // As bytes.

  // The maker's dense matmul rate, for the few cards whose name settles it.
  std::optional<double> peak_flops(Precision precision) const;
};

// Makes `gpu` the calling thread's current one. Throws an InputError that says what stands in the way.
Card select_card(int gpu);

}  // namespace gptsmith::cuda
