// What an operation costs, from its shapes alone. The planner and the profiler share these figures.
#pragma once

#include <string_view>

#include "ops/operations.h"

namespace gptsmith {

struct Cost {
  double flops = 0;  // In matrix products. Attention counts its causal half only.
  double bytes = 0;  // The least traffic to and from memory.

  Cost& operator+=(const Cost& other) {
    flops += other.flops;
    bytes += other.bytes;
    return *this;
  }
};

Cost cost_of(const Operation& operation);
std::string_view name_of(const Operation& operation);

}  // namespace gptsmith
