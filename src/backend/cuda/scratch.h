// How operations use the workspace. The planner's figures and the kernels' layouts both come from here.
#pragma once

#include <algorithm>

#include "ops/backend.h"

namespace gptsmith::cuda {

// What cuBLASLt asks for on Hopper. It is always the first part of the workspace.
constexpr int64_t kMatmulScratch = 32 * kMiB;

// A sum over rows is cut into this many stripes at most. Each stripe has a block, which leaves its partial
// sums in the workspace. The figure is five blocks for each multiprocessor of an H100.
constexpr int64_t kMaxStripes = 660;

constexpr int64_t stripes_for(int64_t rows) { return std::min(divide_up(rows, 8), kMaxStripes); }

int64_t scratch_bytes(const Operation& operation);

}  // namespace gptsmith::cuda
