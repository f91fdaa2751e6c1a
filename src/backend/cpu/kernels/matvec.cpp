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

// sums[input][row] = inputs[input] . weights[row]
template <DType kType, int64_t kInputs>
void take_dots(const RowGroup group) {
  std::array<Floats, kInputs * kWeightRows> dots;
  unroll<kInputs * kWeightRows>([&](int64_t i) GPTSMITH_INLINE { dots[i] = zeros(); });
  for_each_column<kType>(
      group, [&](int64_t column, const std::array<Floats, kWeightRows>& weights) GPTSMITH_INLINE {
        unroll<kInputs * kWeightRows>([&](int64_t i) GPTSMITH_INLINE {
          dots[i] = hn::MulAdd(load(group.inputs + i / kWeightRows * group.input_stride + column),
                               weights[i % kWeightRows], dots[i]);
        });
      });
  unroll<kInputs * kWeightRows>([&](int64_t i) GPTSMITH_INLINE {
    group.sums[i / kWeightRows * group.sum_stride + i % kWeightRows] = sum_of(dots[i]);
  });
}

// Two inputs at a time share the loading and widening of the weights. Later ones find them in the cache.
void multiply_group(const Factor& weights, RowGroup group, int64_t inputs) {
  with_weight_type(weights.matrix.dtype, [&]<DType kType>() {
    for (; inputs > 0;
         inputs -= 2, group.inputs += 2 * group.input_stride, group.sums += 2 * group.sum_stride) {
      if (weights.lines == Lines::rows) {
        (inputs > 1 ? take_dots<kType, 2> : take_dots<kType, 1>)(group);
      } else {
        (inputs > 1 ? add_weighted<kType, 2> : add_weighted<kType, 1>)(group);
      }
    }
  });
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
      multiply_group(product.right,
                     {.weights = row_at(weights, slab * kSlab + row, columns.first).data,
                      .row_bytes = bytes_of(weights.dtype, weights.stride),
                      .columns = columns.count,
                      .inputs = inputs.data() + row,
                      .input_stride = kSlab,
                      .sums = sums,
                      .sum_stride = parts.stride},
                     product.rows);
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

// The head, or a linear layer whose matrix is [out, in]. The last group of rows overlaps the one before it
// rather than reach past the matrix.
void multiply_by_rows(const Context& context, const Product& product, const Tensor& scratch) {
  constexpr int64_t kMostTaskRows = 4 * kSlab;
  const ConstTensor& weights = product.right.matrix;
  const Cut ranges({0, product.columns}, std::min(kMostTaskRows, product.columns / (2 * context.threads())),
                   kLineGranule);
  context.parallel(ranges.size(), [&](int64_t task, int thread) {
    const Range range = ranges[task];
    float* inputs = floats_at(scratch, thread);
    copy_inputs(product, {0, product.depth}, inputs);
    constexpr int64_t kStride = kLineGranule + kMostTaskRows;        // With room for the overlap.
    alignas(kCacheLine) std::array<float, kFewRows * kStride> room;  // NOLINT(*-member-init): scratch
    float* sums = room.data() + kLineGranule;
    for (int64_t row = range.first; row < range.end(); row += kWeightRows) {
      const int64_t first = std::min(row, product.columns - kWeightRows);
      multiply_group(product.right,
                     {.weights = row_at(weights, first).data,
                      .row_bytes = bytes_of(weights.dtype, weights.stride),
                      .columns = product.depth,
                      .inputs = inputs,
                      .input_stride = product.depth,
                      .sums = sums + (first - range.first),
                      .sum_stride = kStride},
                     product.rows);
    }
    finish_rows(product, {0, product.rows}, range, sums, kStride);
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
