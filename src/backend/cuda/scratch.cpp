#include "backend/cuda/scratch.h"

namespace gptsmith::cuda {
namespace {

constexpr int64_t kFloat = sizeof(float);

// cuDNN's deterministic backward keeps a score gradient for every pair of tokens, so it gets the batch in
// groups of sequences that fit in this much.
constexpr int64_t kAttentionScratchLimit = 512 * kMiB;

int64_t partial_sums(const Tensor& summed) { return stripes_for(summed.rows) * summed.columns * kFloat; }

int64_t scratch_of(const LayerNormBackward& op) { return 2 * partial_sums(op.input); }

// The bias in the activations' type follows cuBLASLt's part.
int64_t scratch_of(const Linear& op) { return kMatmulScratch + op.bias.bytes(); }

int64_t scratch_of(const LinearBackward& op) { return std::max(kMatmulScratch, partial_sums(op.d_out)); }

int64_t scratch_of(const Attention& /*op*/) { return kMiB; }

int64_t scratch_of(const AttentionBackward& op) {
  const int64_t ours = op.log_sum_exp.bytes();
  if (op.qkv.dtype != DType::bf16) return ours;
  int64_t longest = 0;
  for (const Sequence& sequence : op.sequences.on_host) longest = std::max<int64_t>(longest, sequence.length);
  const int64_t pairs = op.qkv.rows * op.heads * round_up(longest, 128);
  return ours + kMiB + std::min(2 * pairs + op.out.count() * kFloat, kAttentionScratchLimit);
}

int64_t scratch_of(const Logits& /*op*/) { return kMatmulScratch; }

// One row of f32 logits follows cuBLASLt's part, for a chunk too short to hold one.
int64_t scratch_of(const HeadLoss& op) { return kMatmulScratch + op.logits.columns * kFloat; }

template <typename Op>
int64_t scratch_of(const Op& /*op*/) {
  return 0;
}

}  // namespace

int64_t scratch_bytes(const Operation& operation) {
  return round_up(std::visit([](const auto& op) { return scratch_of(op); }, operation), kDeviceAlignment);
}

}  // namespace gptsmith::cuda
