// Our own kernels. Each function queues its work and returns.
//
// All of them read and write 16 bytes at a time where the address allows it, index with 64 bits, and sum in
// an order that the shapes fix: there are no atomics.
#pragma once

#include <cuda_runtime_api.h>

#include "ops/operations.h"

namespace gptsmith::cuda {

// Where work runs. `scratch` holds at least what scratch.h gives for the operation.
struct Queue {
  cudaStream_t stream = nullptr;
  std::span<std::byte> scratch;
  int multiprocessors = 1;
};

// out = scale * left right (+ bias) (+ addend_scale * addend), summed in f32. If the product is narrower than
// `out`, it fills the first columns. The factors and `out` may be strided.
struct Product {
  ConstTensor left;
  bool transpose_left = false;
  ConstTensor right;  // Of left's type.
  bool transpose_right = false;
  ConstTensor bias;    // Optional, of out's type.
  ConstTensor addend;  // Optional, of out's type and shape. It may be `out`.
  Tensor out;          // Of left's type, or f32.
  float scale = 1;
  float addend_scale = 1;

  int64_t depth() const { return transpose_left ? left.rows : left.columns; }
  int64_t columns() const { return transpose_right ? right.rows : right.columns; }
};

// The sum of each column.
struct ColumnSums {
  ConstTensor input;
  Tensor out;  // [1, columns] f32
  Write write = Write::overwrite;
};

// One chunk of HeadLoss, once its logits are there.
struct CrossEntropy {
  Tensor logits;  // With `to_gradient`, replaced by the gradient of scale * sum(losses).
  int64_t vocab = 0;
  ConstTensor targets;
  Tensor losses;
  Tensor predictions;  // Optional.
  bool to_gradient = false;
  float scale = 0;
  ConstTensor weights;  // Optional, as are the next two.
  ConstTensor teacher_logits;
  SampledSoftmax sample;
};

namespace kernels {

bool are_compiled_for_current_gpu();

void run(const Embed& op, const Queue& queue);
void run(const EmbedBackward& op, const Queue& queue);
void run(const GatherRows& op, const Queue& queue);
void run(const MixRows& op, const Queue& queue);
void run(const DotRows& op, const Queue& queue);

void run(const Route& op, const Queue& queue);
void run(const RouteBackward& op, const Queue& queue);

void run(const LayerNorm& op, const Queue& queue);
void run(const LayerNormBackward& op, const Queue& queue);

void run(const Gelu& op, const Queue& queue);
void run(const GeluBackward& op, const Queue& queue);
void run(const SwiGlu& op, const Queue& queue);
void run(const SwiGluBackward& op, const Queue& queue);
void run(const Dropout& op, const Queue& queue);
void run(const Blend& op, const Queue& queue);
void run(const Copy& op, const Queue& queue);

void run(const ColumnSums& op, const Queue& queue);
// The last stage of a sum over rows: `input` holds a row of f32 partial sums for each stripe.
void add_stripes(const ColumnSums& op, const Queue& queue);

void run(const RotaryTable& op, const Queue& queue);
void run(const Rotate& op, const Queue& queue);
void run(const RotateBackward& op, const Queue& queue);

// The log-sum-exp is natural, and a sequence's is ordered by head and then by token, as cuDNN has it.
void run(const Attention& op, const Queue& queue);
void run(const AttentionBackward& op, const Queue& queue);
void run(const CachedAttention& op, const Queue& queue);

void run(const CrossEntropy& op, const Queue& queue);

void run(const Summarize& op, const Queue& queue);
void run(const Normalize& op, const Queue& queue);
void run(const AdamW& op, const Queue& queue);

// Plain and slow: cuBLASLt's check, and its substitute where it has no algorithm.
void run(const Product& op, const Queue& queue);

}  // namespace kernels
}  // namespace gptsmith::cuda
