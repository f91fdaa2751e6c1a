// What attention's forward and backward passes share.
//
// Both work on transposed scores, [key][query], for a strip of kStrip queries at a time. Each query then has
// a SIMD lane of its own, so softmax needs no sums across a vector, and keys and values are never transposed.
#pragma once

#include <array>
#include <utility>

#include "backend/cpu/context.h"
#include "backend/cpu/kernels/operand_space.h"
#include "backend/cpu/kernels/prefetcher.h"
#include "backend/cpu/kernels/rows.h"
#include "backend/cpu/ranges.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

constexpr int64_t kQueryBlock = 256;  // So many queries share each copy of a block of keys.
constexpr int64_t kKeyBlock = 96;     // A strip's scores and the block's values fit in the first-level cache.

// In a shorter sequence, encoding the factors costs more than int16 saves.
constexpr int64_t kLeastInt16Queries = 128;

// One head's part of some rows of qkv, of its gradient or of the cache.
template <typename View>
struct HeadRows {
  View queries;  // [rows, head size]
  View keys;
  View values;
};

struct HeadShape {
  HeadShape(const ConstTensor& qkv, int64_t query_heads, int64_t kv_heads);

  // One head's channels of some rows of a matrix that has H D columns.
  template <typename View>
  View part_of(const View& matrix, Range rows, int64_t head) const {
    return matrix.slice_rows(rows.first, rows.count).slice_columns(head * size, size);
  }

  // A query head's, with the keys and values that it reads.
  template <typename View>
  HeadRows<View> rows_of(const View& qkv, Range rows, int64_t head) const {
    const View all = qkv.slice_rows(rows.first, rows.count);
    return {.queries = all.slice_columns(head * size, size),
            .keys = all.slice_columns((heads + head / group) * size, size),
            .values = all.slice_columns((heads + (heads + head) / group) * size, size)};
  }

  int64_t heads;
  int64_t group;  // Query heads that share their keys and values.
  int64_t size;
  int64_t padded;  // To whole strips.
  int64_t stride;  // Between the rows of a block in scratch memory: not a power of two, for the cache's sake.
  float scale;     // 1 / sqrt(size)
};

// Whether a head has its products in int16. A score's rounding error is about 1e-5 of the product of its
// query's and key's lengths, and softmax takes that as it is. So a head with long ones stays in fp32.
bool takes_int16(const Context& context, const HeadShape& shape, const ConstTensor& queries,
                 std::initializer_list<ConstTensor> keys);

// Hands out consecutive parts of a thread's scratch memory. Without memory, it only counts.
class ScratchAllocator {
 public:
  ScratchAllocator(float* memory, bool in_int16) : memory_(memory), in_int16_(in_int16) {}

  float* take(int64_t floats) {
    const int64_t first = std::exchange(used_, used_ + floats);
    return memory_ == nullptr ? nullptr : memory_ + first;
  }
  OperandSpace take_operand(int64_t lines, int64_t depth) {
    return OperandSpace(in_int16_ ? take(OperandSpace::floats_for(lines, depth)) : nullptr);
  }
  template <size_t kCount>
  std::array<OperandSpace, kCount> take_operands(int64_t lines, int64_t depth) {
    std::array<OperandSpace, kCount> spaces;
    for (OperandSpace& space : spaces) space = take_operand(lines, depth);
    return spaces;
  }
  int64_t used() const { return used_; }

 private:
  float* memory_;
  bool in_int16_;
  int64_t used_ = 0;
};

// Scratch memory for a Worker on each thread. Its constructor takes what it needs.
template <typename Worker>
Tensor take_scratch_for(Context& context, const HeadShape& shape) {
  ScratchAllocator counter(nullptr, context.int16_attention());
  const Worker worker(shape, counter);
  return context.take_per_thread(counter.used());
}

int64_t longest_sequence(const Sequences& sequences);

// block[row][channel] = source[row][channel], with zeros for the padding channels.
void gather_rows(HeadShape shape, ConstTensor source, int64_t rows, float* block);
void scatter_rows(HeadShape shape, const float* block, int64_t rows, Tensor target);

// strip[channel][row] = factor block[row][channel], with zeros for the rows up to kStrip that are missing.
void rows_to_strip(const HeadShape& shape, float* block, int64_t rows, float factor, float* strip);
void strip_to_rows(const HeadShape& shape, const float* strip, float* block);

// Sets scores[key][query] to minus infinity where key > diagonal + query.
void hide_future(float* scores, int64_t stride, int64_t keys, int64_t diagonal);

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
