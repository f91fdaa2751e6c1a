// Products with the few rows of decoding. Each weight is used once or a few times, so memory bandwidth is
// the limit and packing would only add to the traffic. The weights are read as they lie, from first to last.
#include <array>

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/weight_types.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kFewRows = 16;
constexpr int64_t kSlab = 64;         // Rows of the weights in a task.
constexpr int64_t kWeightRows = 4;    // Read side by side.
constexpr int64_t kChunk = kQ8Block;  // Columns that are unrolled.

// kWeightRows rows of the weights, and the inputs that they meet.
struct RowGroup {
  const std::byte* weights = nullptr;
  int64_t row_bytes = 0;
  int64_t columns = 0;
  const float* inputs = nullptr;
  int64_t input_stride = 0;
  float* sums = nullptr;
  int64_t sum_stride = 0;
};

// Calls body(column, weights) for each vector of columns. The rows of the next group are prefetched on the
// way, as one run: four short runs would keep the hardware prefetcher starting over.
template <DType kType, typename Body>
HWY_INLINE void for_each_column(const RowGroup& group, const Body& body) {
  constexpr int64_t kChunkBytes = bytes_of(kType, kChunk);
  const std::byte* chunk = group.weights;
  const std::byte* ahead = group.weights + kWeightRows * group.row_bytes;
  for (int64_t column = 0; column < group.columns; column += kChunk, chunk += kChunkBytes) {
    prefetch(ahead, kWeightRows * kChunkBytes);
    ahead += kWeightRows * kChunkBytes;
#pragma GCC unroll 2
    for (int64_t i = 0; i < kChunk; i += kSimdLanes) {
      const auto row = [&](int64_t index) GPTSMITH_INLINE {
        return load_weights<kType>(chunk + index * group.row_bytes, i % kChunk);
      };
      body(column + i, std::array<Floats, kWeightRows>{row(0), row(1), row(2), row(3)});
    }
  }
}

// sums[input][column] += the sum over the group's rows of inputs[input][row] weights[row][column]
template <DType kType, int64_t kInputs>
void add_weighted(const RowGroup group) {
  std::array<Floats, kInputs * kWeightRows> factors;
  unroll<kInputs * kWeightRows>([&](int64_t i) GPTSMITH_INLINE {
    factors[i] = splat(group.inputs[i / kWeightRows * group.input_stride + i % kWeightRows]);
  });
  for_each_column<kType>(group,
                         [&](int64_t column, const std::array<Floats, kWeightRows>& weights) GPTSMITH_INLINE {
                           unroll<kInputs>([&](int64_t input) GPTSMITH_INLINE {
                             float* target = group.sums + input * group.sum_stride + column;
                             Floats sum = load(target);
                             unroll<kWeightRows>([&](int64_t row) GPTSMITH_INLINE {
                               sum = hn::MulAdd(factors[input * kWeightRows + row], weights[row], sum);
                             });
                             store(sum, target);
                           });
                         });
}

// Two inputs at a time share the loading and widening of the weights. Later ones find them in the cache.
template <typename Body>
HWY_INLINE void for_each_input_pair(RowGroup group, int64_t inputs, const Body& body) {
  for (; inputs > 1; inputs -= 2, group.inputs += 2 * group.input_stride, group.sums += 2 * group.sum_stride)
    body.template operator()<2>(group);
  if (inputs == 1) body.template operator()<1>(group);
}

// The sums of four vectors. Summing them together takes fewer shuffles than one by one.
HWY_INLINE void store_sums(std::array<Floats, kWeightRows> vectors, float* sums) {
  transpose_fours(kFloats, vectors);
  std::array<float, kSimdLanes> parts;  // NOLINT(*-member-init): scratch
  store((vectors[0] + vectors[1]) + (vectors[2] + vectors[3]), parts.data());
  const hn::Full128<float> four;
  auto total = hn::LoadU(four, parts.data());
  unroll<kSimdLanes / 4 - 1>([&](int64_t i) GPTSMITH_INLINE { total += hn::LoadU(four, &parts[4 * i + 4]); });
  hn::StoreU(total, four, sums);
}

// sums[input][row] = inputs[input] . weights[row]
template <DType kType, int64_t kInputs>
HWY_INLINE void take_dots(const RowGroup& group) {
  constexpr int64_t kAheadBytes = 4 * kKiB;  // A group of short rows is done before the next could arrive.
  constexpr int64_t kChunkBytes = bytes_of(kType, kChunk);
  std::array<std::array<Floats, kWeightRows>, kInputs> dots;
  unroll<kInputs * kWeightRows>([&](int64_t i)
                                    GPTSMITH_INLINE { dots[i / kWeightRows][i % kWeightRows] = zeros(); });
  const std::byte* chunk = group.weights;
  const std::byte* ahead = group.weights + kWeightRows * group.row_bytes + kAheadBytes;
  for (int64_t column = 0; column < group.columns; column += kChunk, chunk += kChunkBytes) {
    unroll<divide_up(kWeightRows * kChunkBytes, kCacheLine)>(
        [&](int64_t i) GPTSMITH_INLINE { prefetch_line(ahead + i * kCacheLine); });
    ahead += kWeightRows * kChunkBytes;
    unroll<kChunk / kSimdLanes * kWeightRows>([&](int64_t i) GPTSMITH_INLINE {
      const int64_t row = i % kWeightRows;
      const int64_t first = i / kWeightRows * kSimdLanes;
      const Floats weights = load_weights<kType>(chunk + row * group.row_bytes, first);
      unroll<kInputs>([&](int64_t input) GPTSMITH_INLINE {
        dots[input][row] = hn::MulAdd(load(group.inputs + input * group.input_stride + column + first),
                                      weights, dots[input][row]);
      });
    });
  }
  unroll<kInputs>([&](int64_t input)
                      GPTSMITH_INLINE { store_sums(dots[input], group.sums + input * group.sum_stride); });
}

void copy_inputs(const Product& product, Range depth, float* inputs) {
  for (int64_t row = 0; row < product.rows; ++row) {
    copy_row(row_at(product.left.matrix, row, depth.first), as_row(inputs + row * depth.count), depth.count);
  }
}

// A linear layer. Each slab of the weights gives a partial result, and those are then summed in order.
void multiply_by_columns(const Context& context, const Product& product, const Tensor& parts) {
  const ConstTensor& weights = product.right.matrix;
  const int64_t slabs = product.depth / kSlab;
  const Cut ranges({0, product.columns}, product.columns / divide_up(int64_t{2} * context.threads(), slabs),
                   kChunk);
  context.parallel(slabs * ranges.size(), [&](int64_t task, int /*thread*/) {
    const int64_t slab = task / ranges.size();
    const Range columns = ranges[task % ranges.size()];
    std::array<float, kFewRows * kSlab> inputs;  // NOLINT(*-member-init): scratch
    copy_inputs(product, {slab * kSlab, kSlab}, inputs.data());
    float* sums = floats_at(parts, slab * product.rows) + columns.first;
    for (int64_t row = 0; row < product.rows; ++row) fill(sums + row * parts.stride, columns.count, 0);
    for (int64_t row = 0; row < kSlab; row += kWeightRows) {
      const RowGroup group{.weights = row_at(weights, slab * kSlab + row, columns.first).data,
                           .row_bytes = bytes_of(weights.dtype, weights.stride),
                           .columns = columns.count,
                           .inputs = inputs.data() + row,
                           .input_stride = kSlab,
                           .sums = sums,
                           .sum_stride = parts.stride};
      with_weight_type(weights.dtype, [&]<DType kType>() {
        for_each_input_pair(group, product.rows, []<int64_t kInputs>(const RowGroup& some) {
          add_weighted<kType, kInputs>(some);
        });
      });
    }
  });
  for_each_range(context, product.columns, 6 * kChunk, [&](int64_t first, int64_t count) {
    for (int64_t part = product.rows; part < slabs * product.rows; ++part) {
      const Row total = row_at(parts, part % product.rows, first);
      add_scaled(row_at(parts, part, first), 1, total, count);
    }
    finish_rows(product, {0, product.rows}, {first, count}, floats_at(parts, 0) + first, parts.stride);
  });
}

// Some columns of the result, whose weights are rows. The last group of rows overlaps the one before it
// rather than reach past the matrix.
template <DType kType>
void multiply_rows(const Product& product, const float* inputs, Range columns) {
  constexpr int64_t kAtOnce = 256;
  constexpr int64_t kStride = kLineGranule + kAtOnce;              // With room for the overlap.
  alignas(kCacheLine) std::array<float, kFewRows * kStride> room;  // NOLINT(*-member-init): scratch
  float* sums = room.data() + kLineGranule;
  const ConstTensor& weights = product.right.matrix;
  const int64_t row_bytes = bytes_of(kType, weights.stride);
  for (int64_t start = columns.first; start < columns.end(); start += kAtOnce) {
    const Range some{start, std::min(kAtOnce, columns.end() - start)};
    for (int64_t row = start; row < some.end(); row += kWeightRows) {
      const int64_t first = std::min(row, product.columns - kWeightRows);
      for_each_input_pair({.weights = weights.data + first * row_bytes,
                           .row_bytes = row_bytes,
                           .columns = product.depth,
                           .inputs = inputs,
                           .input_stride = product.depth,
                           .sums = sums + (first - start),
                           .sum_stride = kStride},
                          product.rows, []<int64_t kInputs>(const RowGroup& group) GPTSMITH_INLINE {
                            take_dots<kType, kInputs>(group);
                          });
    }
    finish_rows(product, {0, product.rows}, some, sums, kStride);
  }
}

// The head, or a linear layer whose matrix is [out, in]. Each task starts with memory idle, so they are few.
void multiply_by_rows(const Context& context, const Product& product, const Tensor& scratch) {
  constexpr int64_t kMostTaskRows = 2048;
  const int64_t share = round_up(divide_up(product.columns, int64_t{2} * context.threads()), kLineGranule);
  const Cut ranges({0, product.columns}, std::min(kMostTaskRows, share), kLineGranule);
  context.parallel(ranges.size(), [&](int64_t task, int thread) {
    float* inputs = floats_at(scratch, thread);
    copy_inputs(product, {0, product.depth}, inputs);
    with_weight_type(product.right.matrix.dtype,
                     [&]<DType kType>() { multiply_rows<kType>(product, inputs, ranges[task]); });
  });
}

}  // namespace

void multiply_by_weights(Context& context, const Product& product) {
  const bool by_rows = product.right.lines == Lines::rows;
  const bool is_regular = product.depth % kSlab == 0 &&
                          (by_rows ? product.columns >= kWeightRows : product.columns % kChunk == 0);
  if (is_regular) {
    // The scratch is taken for any number of rows, so that fewer rows never need a larger workspace.
    const Context::Scope scope(context);
    const int64_t rows = std::min(product.rows, kFewRows);
    const Tensor scratch = by_rows ? context.take_per_thread(rows * product.depth)
                                   : context.take(product.depth / kSlab * rows, product.columns);
    if (product.rows <= kFewRows)
      return (by_rows ? multiply_by_rows : multiply_by_columns)(context, product, scratch);
  }
  multiply(context, product);
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
