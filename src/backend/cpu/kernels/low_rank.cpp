// An adapter's products. Each value of their large matrix meets only a few dozen others, so rounding and
// packing it would cost more than multiplying it. They read it in fp32, where it lies.
#include <array>
#include <bit>

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/matmul.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kStripSums = HWY_TARGET == HWY_AVX2 ? 8 : 16;  // Half of the vector registers.
constexpr int64_t kStripVectors = 4;
constexpr int64_t kStripColumns = kStripVectors * kSimdLanes;
// Down a column each value is on another page, so a transposed factor is read in bands that the TLB holds.
constexpr int64_t kTransposedDepth = 32;

// The columns of one tile, over some depth.
struct LowRankStrip {
  const LowRankProduct& op;
  const ConstTensor& right;  // [depth, columns rounded up to whole vectors]
  Range rows;
  Range columns;
  Range depth;

  // Rows past the end repeat the last one, and are not stored.
  template <int64_t kVectors>
  HWY_NOINLINE void multiply() const {
    constexpr auto kRows =
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::min<int64_t>(kStripSums / kVectors, 8)));
    const int64_t row_step = op.transpose_left ? 1 : op.left.stride;
    const int64_t depth_step = op.transpose_left ? op.left.stride : 1;
    const int64_t line_step = right.stride;
    const int64_t out_step = op.out.stride;
    const bool adds = op.write == Write::accumulate || depth.first > 0;
    const Floats scale = splat(op.scale);
    for (int64_t first = rows.first; first < rows.end(); first += kRows) {
      float* const out = floats_at(op.out, first) + columns.first;
      std::array<const float*, kRows> lefts;
      std::array<Floats, kRows * kVectors> sums;
      unroll<kRows>([&](int64_t i) GPTSMITH_INLINE {
        lefts[i] = op.left.as<float>() + std::min(first + i, rows.end() - 1) * row_step;
      });
      unroll<kRows * kVectors>([&](int64_t i) GPTSMITH_INLINE { sums[i] = zeros(); });
      prefetch_ahead(first, kRows);
      const float* line = floats_at(right, depth.first) + columns.first;
      for (int64_t at = depth.first * depth_step, end = depth.end() * depth_step; at < end;
           at += depth_step, line += line_step) {
        unroll<kRows * kVectors>([&](int64_t i) GPTSMITH_INLINE {
          sums[i] =
              hn::MulAdd(splat(lefts[i / kVectors][at]), load(line + i % kVectors * kSimdLanes), sums[i]);
        });
      }
      if (HWY_LIKELY(first + kRows <= rows.end() && columns.count == kVectors * kSimdLanes)) {
        unroll<kRows * kVectors>([&](int64_t i) GPTSMITH_INLINE {
          float* target = out + i / kVectors * out_step + i % kVectors * kSimdLanes;
          store(hn::MulAdd(sums[i], scale, adds ? load(target) : zeros()), target);
        });
        continue;
      }
      std::array<float, kRows * kVectors * kSimdLanes> tile;  // NOLINT(*-member-init): scratch
      unroll<kRows * kVectors>([&](int64_t i) GPTSMITH_INLINE { store(sums[i], &tile[i * kSimdLanes]); });
      store_edge(tile.data(), kVectors * kSimdLanes, {first, std::min(kRows, rows.end() - first)}, adds);
    }
  }

  // A tile meets the large matrix in too many short runs for the hardware prefetcher, so it asks for what
  // lies one strip further along those rows.
  HWY_INLINE void prefetch_ahead(int64_t first, int64_t count) const {
    const auto ask = [](const ConstTensor& matrix, Range some, int64_t column,
                        int64_t floats) GPTSMITH_INLINE {
      for (int64_t row = some.first; row < some.end(); ++row)
        prefetch(row_at(matrix, row, column + kStripColumns).data, floats * size_of(DType::f32));
    };
    const bool is_out_wide = op.out.columns > op.out.rows;
    if (!op.transpose_left) {
      if (op.out.columns > kStripColumns) ask(op.out, {first, count}, columns.first, kStripColumns);
    } else if (is_out_wide) {
      if (first == rows.first) ask(right, depth, columns.first, kStripColumns);
    } else if (first % kLineGranule == 0) {
      ask(op.left, depth, first, kLineGranule);
    }
  }

  HWY_NOINLINE void store_edge(const float* tile, int64_t tile_stride, Range some, bool adds) const {
    for (int64_t row = some.first; row < some.end(); ++row, tile += tile_stride) {
      const Row out = as_row(floats_at(op.out, row) + columns.first);
      for_each_vector(columns.count, [&](SimdLanes at) GPTSMITH_INLINE {
        at.write(out, hn::MulAdd(load(tile + at.first), splat(op.scale), adds ? at.read(out) : zeros()));
      });
    }
  }

  void multiply() const {
    const int64_t vectors = divide_up(columns.count, kSimdLanes);
    if (vectors == 1) return multiply<1>();
    if (vectors == 2) return multiply<2>();
    vectors == 3 ? multiply<3>() : multiply<kStripVectors>();
  }
};

// The right factor as rows of whole vectors. It is copied unless it lies so.
ConstTensor right_in_rows(Context& context, const LowRankProduct& op) {
  if (!op.transpose_right && op.out.columns % kSimdLanes == 0) return op.right;
  const Tensor copy = context.take(op.depth(), round_up(op.out.columns, kSimdLanes));
  const int64_t step = op.transpose_right ? op.right.stride : 1;
  for_each_row(context, copy, [&](int64_t row) {
    const float* source = op.transpose_right ? op.right.as<float>() + row : floats_at(op.right, row);
    float* target = floats_at(copy, row);
    fill(target + copy.columns - kSimdLanes, kSimdLanes, 0);
    for (int64_t column = 0; column < op.out.columns; ++column) target[column] = source[column * step];
  });
  return copy;
}

}  // namespace

void run(Context& context, const LowRankProduct& op) {
  if (op.left.dtype != DType::f32 || op.right.dtype != DType::f32) {
    return multiply(context, {.left = {op.left, op.transpose_left ? Lines::columns : Lines::rows},
                              .right = {op.right, op.transpose_right ? Lines::rows : Lines::columns},
                              .rows = op.out.rows,
                              .columns = op.out.columns,
                              .depth = op.depth(),
                              .out = op.out,
                              .write = op.write,
                              .scale = op.scale});
  }
  const ConstTensor right = right_in_rows(context, op);
  // A task reads its part of the large matrix along the rows.
  const int64_t across = std::max(op.out.rows, op.out.columns) / (2 * context.threads());
  const Cut row_parts({0, op.out.rows}, op.transpose_left ? across : 16, 16);
  const Cut column_parts({0, op.out.columns}, op.transpose_left ? across : op.out.columns + kStripColumns,
                         kStripColumns);
  const int64_t band = op.transpose_left ? kTransposedDepth : op.depth();
  context.parallel(row_parts.size() * column_parts.size(), [&](int64_t task, int /*thread*/) {
    const Range columns = column_parts[task % column_parts.size()];
    for (int64_t depth = 0; depth < op.depth(); depth += band) {
      for (int64_t column = columns.first; column < columns.end(); column += kStripColumns) {
        LowRankStrip{op,
                     right,
                     row_parts[task / column_parts.size()],
                     {column, std::min(kStripColumns, columns.end() - column)},
                     {depth, std::min(band, op.depth() - depth)}}
            .multiply();
      }
    }
  });
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
