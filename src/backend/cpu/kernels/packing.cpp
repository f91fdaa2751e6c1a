#include "backend/cpu/kernels/packing.h"

#include <array>

#include "backend/cpu/kernels/functions.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPairDistance = kDepthGranule / 2;
constexpr int64_t kPanelStride = kLineGranule * (kBlockDepth + 1);  // The odd row spreads panels over cache sets.

// What the int16 scale of a block depends on. Each lane belongs to one line, or all to the same.
struct Magnitude {
  Floats squares;
  Floats largest;

  HWY_INLINE void include(Floats values) {
    squares = hn::MulAdd(values, values, squares);
    largest = hn::Max(largest, hn::Abs(values));
  }

  // The smallest scale at which every value fits in 16 bits and the block's length is at most 46,300.
  // Rounding adds at most 8 to that, and 46,308^2 < 2^31, so by Cauchy-Schwarz no dot product overflows.
  HWY_INLINE Floats scale() const {
    // Where the squares would underflow or overflow, sqrt(kBlockDepth) times the largest bounds the length.
    const auto extreme = hn::Or(largest < splat(0x1p-48F), largest > splat(0x1p58F));
    const Floats by_length = hn::IfThenElse(extreme, largest * splat(16.0F / 46300), hn::Sqrt(squares) * splat(1.0F / 46300));
    const Floats scale = hn::Max(hn::Max(by_length, largest * splat(1.0F / 32766)), splat(0x1p-126F));
    // Max may drop a NaN. In the scale it spoils every sum that the block is part of, as it would in fp32.
    return hn::IfThenElse(hn::IsNaN(squares), squares, scale);
  }
};

// The low halves of `low` and the high halves of `high`.
HWY_INLINE Floats join_halves(Ints low, Ints high) {
  const hn::ScalableTag<int16_t> halves;
  return hn::BitCast(kFloats, hn::OddEven(hn::BitCast(halves, high), hn::BitCast(halves, low)));
}

// The words that begin at `first` and, if they are pairs, end at `second`.
template <Precision kPrecision>
HWY_INLINE Floats encode(const float* first, const float* second, Floats inverse_scale) {
  if constexpr (kPrecision == Precision::int16) {
    const Ints low = bits_of(hn::MulAdd(load(first), inverse_scale, splat(kRounder)));
    const Ints high = bits_of(hn::MulAdd(load(second), inverse_scale, splat(kRounder)));
    return join_halves(low, hn::ShiftLeft<16>(high));
  } else if constexpr (kPrecision == Precision::bf16) {
    return join_halves(hn::ShiftRight<16>(round_to_bf16(load(first))), round_to_bf16(load(second)));
  } else {
    return load(first);
  }
}

// The depth of a word's first value.
template <Precision kPrecision>
constexpr int64_t depth_of(int64_t step) {
  return kPrecision == Precision::fp32 ? step : step + (step & -kPairDistance);
}

// Word 0 of a line of a right factor.
template <Precision kPrecision>
Word* interleaved(const PackJob& job, int64_t line) {
  const int64_t lane = line % job.interleave;
  return job.words + (line - lane) * words_per_block(kPrecision) + lane;
}

// Over an even number of vectors that lie `stride` apart. Two sums hide the latency of each.
HWY_INLINE Magnitude magnitude_of(const float* values, int64_t vectors, int64_t stride) {
  Magnitude even{zeros(), zeros()};
  Magnitude odd = even;
  for (int64_t i = 0; i < vectors; i += 2) {
    even.include(load(values + i * stride));
    odd.include(load(values + (i + 1) * stride));
  }
  return {even.squares + odd.squares, hn::Max(even.largest, odd.largest)};
}

HWY_INLINE float scale_of_line(const float* values, int64_t depth) {
  const Magnitude lanes = magnitude_of(values, depth / kLanes, kLanes);
  return hn::GetLane(Magnitude{hn::SumOfLanes(kFloats, lanes.squares), hn::MaxOfLanes(kFloats, lanes.largest)}.scale());
}

// Lines that are rows are encoded one by one, and interleaved afterwards if need be.
template <Precision kPrecision>
void pack_rows(const PackJob& job, float* scratch) {
  constexpr int64_t kWords = words_per_block(kPrecision);
  constexpr int64_t kAhead = 4;
  const Tensor matrix = job.source.matrix;
  const int64_t depth = round_up(job.depth, kDepthGranule);
  const int64_t steps = depth / values_per_word(kPrecision);
  float* copy = scratch + 4 * kWords;
  for (int64_t line = 0; line < job.padded_lines; ++line) {
    const float* values = copy;
    if (line + kAhead < job.lines) prefetch(corner(matrix, line + kAhead).data, job.depth * size_of(matrix.dtype));
    if (line >= job.lines) {
      std::fill_n(copy, depth, 0.0F);
    } else if (matrix.dtype != DType::f32 || depth != job.depth) {
      copy_padded(corner(matrix, line), job.depth, copy, depth);
    } else {
      values = floats_at(matrix, line);
    }
    Floats inverse_scale = zeros();
    if constexpr (kPrecision == Precision::int16) {
      job.scales[line] = scale_of_line(values, depth);
      inverse_scale = splat(1 / job.scales[line]);
    }
    Word* words = job.interleave == 1 ? job.words + line * kWords : scratch + line % 4 * kWords;
    for (int64_t step = 0; step < steps; step += kLanes) {
      const float* first = values + depth_of<kPrecision>(step);
      store(encode<kPrecision>(first, first + kPairDistance, inverse_scale), words + step);
    }
    if (job.interleave > 1 && line % 4 == 3) {
      transpose(scratch, kWords, 4, steps, interleaved<kPrecision>(job, line - 3), job.interleave);
    }
  }
}

// Rows of a matrix often lie a multiple of 4 KiB apart, and so compete for a few cache sets. The block is
// therefore copied once, row by row, into panels of kLineGranule lines, each small enough for the first level.
void gather_panels(const PackJob& job, int64_t depth, float* panels) {
  constexpr int64_t kAhead = 4;
  const Tensor matrix = job.source.matrix;
  std::array<float, kLineGroup> copy{};
  for (int64_t row = 0; row < depth; ++row) {
    const float* values = copy.data();
    if (row + kAhead < job.depth) prefetch(corner(matrix, row + kAhead).data, job.lines * size_of(matrix.dtype));
    if (row >= job.depth) {
      copy.fill(0);
    } else if (matrix.dtype != DType::f32 || job.lines != job.padded_lines) {
      copy_row(corner(matrix, row), as_row(copy.data()), job.lines);
    } else {
      values = floats_at(matrix, row);
    }
    float* target = panels + row * kLineGranule;
    for (int64_t line = 0; line < job.padded_lines; line += kLineGranule, target += kPanelStride) {
      for (int64_t lane = 0; lane < kLineGranule; lane += kLanes) store(load(values + line + lane), target + lane);
    }
  }
}

// Lines that are columns are encoded a vector of them at a time, which leaves them interleaved.
template <Precision kPrecision>
void pack_columns(const PackJob& job, float* scratch) {
  const int64_t depth = round_up(job.depth, kDepthGranule);
  const int64_t steps = depth / values_per_word(kPrecision);
  float* panels = scratch + kLineGranule * kBlockDepth;
  gather_panels(job, depth, panels);
  for (int64_t line = 0; line < job.padded_lines; line += kLanes) {
    const float* values = panels + line / kLineGranule * kPanelStride + line % kLineGranule;
    Floats inverse_scales = zeros();
    if constexpr (kPrecision == Precision::int16) {
      store(magnitude_of(values, depth, kLineGranule).scale(), job.scales + line);
      inverse_scales = splat(1) / load(job.scales + line);
    }
    Word* words = job.interleave == 1 ? scratch : interleaved<kPrecision>(job, line);
    const int64_t stride = job.interleave == 1 ? kLanes : job.interleave;
    for (int64_t step = 0; step < steps; ++step) {
      const float* first = values + depth_of<kPrecision>(step) * kLineGranule;
      store(encode<kPrecision>(first, first + kPairDistance * kLineGranule, inverse_scales), words + step * stride);
    }
    if (job.interleave == 1) {
      constexpr int64_t kWords = words_per_block(kPrecision);
      transpose(scratch, kLanes, steps, kLanes, job.words + line * kWords, kWords);
    }
  }
}

template <Precision kPrecision>
void pack_as(const PackJob& job, float* scratch) {
  if (job.source.lines == Lines::rows) return pack_rows<kPrecision>(job, scratch);
  pack_columns<kPrecision>(job, scratch);
}

}  // namespace

void pack(Precision precision, const PackJob& job, float* scratch) {
  if (precision == Precision::int16) return pack_as<Precision::int16>(job, scratch);
  if (precision == Precision::bf16) return pack_as<Precision::bf16>(job, scratch);
  pack_as<Precision::fp32>(job, scratch);
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
