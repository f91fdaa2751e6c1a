#include "backend/cpu/kernels/attention_blocks.h"

#include <cmath>

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

constexpr int64_t kRowsAhead = 12;

HeadShape::HeadShape(const ConstTensor& qkv, int64_t query_heads, int64_t kv_heads)
    : heads(query_heads),
      group(query_heads / kv_heads),
      size(qkv.columns / (query_heads + 2 * kv_heads)),
      padded(round_up(size, kStrip)),
      stride(round_up(padded, 32) + 16),
      scale(1 / std::sqrt(static_cast<float>(size))) {}

namespace {

float longest_row(const ConstTensor& rows) {
  float longest = 0;
  for (int64_t row = 0; row < rows.rows; ++row) {
    prefetch(row_at(rows, std::min(row + kRowsAhead, rows.rows - 1)).data,
             rows.columns * size_of(rows.dtype));
    const ConstRow values = row_at(rows, row);
    Floats squares = zeros();
    for_each_vector(rows.columns, [&](SimdLanes at) GPTSMITH_INLINE {
      const Floats vector = at.read(values);
      squares = hn::MulAdd(vector, vector, squares);
    });
    longest = std::max(longest, sum_of(squares));
  }
  return std::sqrt(longest);
}

}  // namespace

bool takes_int16(const Context& context, const HeadShape& shape, const ConstTensor& queries,
                 std::initializer_list<ConstTensor> keys) {
  constexpr float kLargestScore = 100;  // At which a weight is off by 0.1%.
  if (!context.int16_attention() || queries.rows < kLeastInt16Queries) return false;
  const float query = longest_row(queries) * shape.scale;
  return std::ranges::all_of(
      keys, [&](const ConstTensor& some) { return query * longest_row(some) <= kLargestScore; });
}

int64_t longest_sequence(const Sequences& sequences) {
  int32_t longest = 0;
  for (const Sequence& sequence : sequences.on_host) longest = std::max(longest, sequence.length);
  return longest;
}

// The rows are short and far apart, so the hardware prefetcher does not find them. The shape is a copy so
// that the compiler need not read it again after each store.
void gather_rows(const HeadShape shape, const ConstTensor source, int64_t rows, float* block) {
  for (int64_t row = 0; row < rows; ++row) {
    prefetch(row_at(source, std::min(row + kRowsAhead, rows - 1)).data, shape.size * size_of(source.dtype));
    copy_padded(row_at(source, row), shape.size, block + row * shape.stride, shape.padded);
  }
}

void scatter_rows(const HeadShape shape, const float* block, int64_t rows, const Tensor target) {
  for (int64_t row = 0; row < rows; ++row) {
    prefetch(row_at(target, std::min(row + kRowsAhead, rows - 1)).data, shape.size * size_of(target.dtype));
    copy_row(as_row(block + row * shape.stride), row_at(target, row), shape.size);
  }
}

void rows_to_strip(const HeadShape& shape, float* block, int64_t rows, float factor, float* strip) {
  if (rows < kStrip) fill(block + rows * shape.stride, (kStrip - rows) * shape.stride, 0.0F);
  transpose(block, shape.stride, kStrip, shape.padded, strip, kStrip);
  for (int64_t i = 0; i < shape.size * kStrip; i += kSimdLanes)
    store(load(strip + i) * splat(factor), strip + i);
}

void strip_to_rows(const HeadShape& shape, const float* strip, float* block) {
  transpose(strip, kStrip, shape.padded, kStrip, block, shape.stride);
}

void hide_future(float* scores, int64_t stride, int64_t keys, int64_t diagonal) {
  for (int64_t key = std::max<int64_t>(diagonal + 1, 0); key < keys; ++key) {
    const Floats first_seer = splat(static_cast<float>(key - diagonal));
    for (int64_t query = 0; query < kStrip; query += kSimdLanes) {
      float* score = scores + key * stride + query;
      const auto hidden = hn::Iota(kFloats, static_cast<float>(query)) < first_seer;
      store(hn::IfThenElse(hidden, splat(-kInfinity), load(score)), score);
    }
  }
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
