#include "backend/cuda/scratch.h"

namespace gptsmith::cuda {
namespace {

constexpr int64_t kFloat = sizeof(float);

// cuDNN's deterministic backward keeps a score gradient for every pair of tokens, so it gets the batch in
// groups of sequences that fit in this much.
constexpr int64_t kAttentionScratchLimit = 512 * kMiB;

int64_t partial_sums(const ConstTensor& summed) { return stripes_for(summed.rows) * summed.columns * kFloat; }

int64_t scratch_of(const LayerNormBackward& op) { return 2 * partial_sums(op.input); }

int64_t scratch_of(const RotateBackward& op) {
  return (kMaxStripes + stripes_for(op.d_qkv.rows) * kRotaryTeams) * op.query_gain.bytes();
}

// The bias in the activations' type follows cuBLASLt's part.
int64_t scratch_of(const Linear& op) { return matmul_scratch(op.out.count()) + op.bias.bytes(); }

int64_t scratch_of(const LinearBackward& op) {
  return std::max(matmul_scratch(std::max(op.input.count(), op.weight.count())), partial_sums(op.d_out));
}

int64_t scratch_of(const Attention& /*op*/) { return kCudnnFixedScratch; }

int64_t scratch_of(const AttentionBackward& op) {
  const int64_t ours = op.log_sum_exp.bytes();
  if (op.qkv.dtype != DType::bf16) return ours;
  const int64_t cudnn = cudnn_backward_bytes(op, op.qkv.rows, longest(op.sequences));
  return std::max(ours, kCudnnFixedScratch + std::min(cudnn, kAttentionScratchLimit));
}

int64_t scratch_of(const Multiply& op) { return matmul_scratch(op.out.count()); }

int64_t scratch_of(const LowRankProduct& op) { return matmul_scratch(op.out.count()); }

int64_t scratch_of(const Normalize& /*op*/) { return kMaxStripes * kFloat; }

int64_t scratch_of(const Logits& op) { return matmul_scratch(op.out.count()); }

// The last part is a row of f32 logits, for a chunk too short to hold one.
int64_t scratch_of(const HeadLoss& op) {
  return matmul_scratch(std::max({op.logits.count(), op.hidden.count(), op.token_table.count()})) +
         op.logits.columns * kFloat;
}

template <typename Op>
int64_t scratch_of(const Op& /*op*/) {
  return 0;
}

}  // namespace

int64_t scratch_bytes(const Operation& operation) {
  return round_up(std::visit([](const auto& op) { return scratch_of(op); }, operation), kDeviceAlignment);
}

}  // namespace gptsmith::cuda
