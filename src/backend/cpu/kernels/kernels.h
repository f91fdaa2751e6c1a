// The operations of ops/operations.h, and the ways in which they share out work.
#pragma once

#include "backend/cpu/context.h"
#include "backend/cpu/kernels/rows.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

void run(Context& context, const Embed& op);
void run(Context& context, const EmbedBackward& op);
void run(Context& context, const LayerNorm& op);
void run(Context& context, const LayerNormBackward& op);
void run(Context& context, const Linear& op);
void run(Context& context, const LinearBackward& op);
void run(Context& context, const Gelu& op);
void run(Context& context, const GeluBackward& op);
void run(Context& context, const SwiGlu& op);
void run(Context& context, const SwiGluBackward& op);
void run(Context& context, const Dropout& op);
void run(Context& context, const RotaryTable& op);
void run(Context& context, const Rotate& op);
void run(Context& context, const RotateBackward& op);
void run(Context& context, const Attention& op);
void run(Context& context, const AttentionBackward& op);
void run(Context& context, const CachedAttention& op);
void run(Context& context, const Logits& op);
void run(Context& context, const HeadLoss& op);
void run(Context& context, const GatherRows& op);
void run(Context& context, const MixRows& op);
void run(Context& context, const DotRows& op);
void run(Context& context, const Route& op);
void run(Context& context, const RouteBackward& op);
void run(Context& context, const Summarize& op);
void run(Context& context, const AdamW& op);
void run(Context& context, const Multiply& op);
void run(Context& context, const LowRankProduct& op);
void run(Context& context, const Normalize& op);
void run(Context& context, const Blend& op);
void run(Context& context, const Copy& op);
void run(Context& context, const Zero& op);
void run(Context& context, const PackWeight& op);

void pack_token_table(Context& context, const PackWeight& op);

// Calls body(first, length) for consecutive ranges of [0, count), in parallel.
template <typename Body>
void for_each_range(const Context& context, int64_t count, int64_t limit, const Body& body) {
  context.parallel(divide_up(count, limit), [&](int64_t task, int /*thread*/) {
    body(task * limit, std::min(limit, count - task * limit));
  });
}

// A task should dwarf the cost of handing it out, which is a cache miss between cores. A large operation
// has longer tasks, because the hardware prefetcher starts anew with each.
inline int64_t elements_per_task(const Context& context, int64_t elements) {
  constexpr int64_t kLeast = 8 * kKiB;
  return std::clamp(round_up(elements / (int64_t{8} * context.threads()), kLeast), kLeast, 32 * kLeast);
}

// Calls body(first, length) for ranges of a tensor's elements. Each starts at a multiple of 64.
template <typename Body>
void for_each_stretch(const Context& context, const ConstTensor& tensor, const Body& body) {
  for_each_range(context, tensor.count(), elements_per_task(context, tensor.count()), body);
}

// Calls body(row) for each row of a matrix.
template <typename Body>
void for_each_row(const Context& context, const ConstTensor& matrix, const Body& body) {
  const int64_t rows = divide_up(elements_per_task(context, matrix.count()), matrix.columns);
  for_each_range(context, matrix.rows, rows, [&](int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count; ++row) body(row);
  });
}

// A sum over tokens is first taken over each group of this many, so that threads do not affect its order.
constexpr int64_t kRowGroup = 64;

// Writes the sum of the rows of `parts` to `total`, or adds it.
void sum_rows(const Context& context, const ConstTensor& parts, const Tensor& total, Write write);

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
