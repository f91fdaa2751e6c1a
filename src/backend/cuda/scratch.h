// How operations use the workspace. The planner's figures and the kernels' layouts both come from here.
#pragma once

#include <algorithm>

#include "ops/backend.h"

namespace gptsmith::cuda {

// cuBLASLt's part, which comes first: room to split the sums of `outputs` values 16 ways, up to the 32 MiB
// that the library recommends.
constexpr int64_t matmul_scratch(int64_t outputs) {
  return std::min(64 * kKiB + 64 * round_up(outputs, 4), 32 * kMiB);
}

// A sum over rows is cut into this many stripes at most. Each stripe has a block, which leaves its partial
// sums in the workspace. The figure is five blocks for each multiprocessor of an H100.
constexpr int64_t kMaxStripes = 660;

constexpr int64_t stripes_for(int64_t rows) { return std::min(divide_up(rows, 8), kMaxStripes); }

inline int64_t longest(const Sequences& sequences) {
  int32_t length = 0;
  for (const Sequence& sequence : sequences.on_host) length = std::max(length, sequence.length);
  return length;
}

// What cuDNN's deterministic backward keeps: the gradient of every score in bf16, and in f32 a value for each
// of the queries' channels and heads. Heads that share keys and values have gradients of their own, in bf16.
constexpr int64_t cudnn_backward_bytes(const AttentionBackward& op, int64_t tokens, int64_t length) {
  const int64_t unshared = op.kv_heads < op.heads ? 4 * op.out.columns : 0;
  return tokens * (2 * op.heads * round_up(length, 128) + 4 * (op.out.columns + op.heads) + unshared);
}
constexpr int64_t kCudnnFixedScratch = kMiB;

// The backward pass of a head's norm has this many rows of partial sums in each stripe.
constexpr int64_t kRotaryTeams = 32;

int64_t scratch_bytes(const Operation& operation);

}  // namespace gptsmith::cuda
