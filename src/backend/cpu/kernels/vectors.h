// SIMD vectors of floats, and loops that carry them along a row of any length.
#pragma once

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/tensor.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kInts;
constexpr hn::Rebind<uint16_t, hn::ScalableTag<float>> kHalves;  // As many 16-bit SIMD lanes as floats.
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;
constexpr auto kSimdLanes = static_cast<int64_t>(hn::MaxLanes(kFloats));
constexpr int64_t kCacheLine = 64;

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats zeros() { return hn::Zero(kFloats); }
HWY_INLINE Ints bits_of(Floats values) { return hn::BitCast(kInts, values); }
HWY_INLINE Floats from_bits(Ints bits) { return hn::BitCast(kFloats, bits); }
HWY_INLINE Floats load(const float* values) { return hn::LoadU(kFloats, values); }
HWY_INLINE void store(Floats values, float* target) { hn::StoreU(values, kFloats, target); }
HWY_INLINE float sum_of(Floats values) { return hn::GetLane(hn::SumOfLanes(kFloats, values)); }
HWY_INLINE float max_of(Floats values) { return hn::GetLane(hn::MaxOfLanes(kFloats, values)); }

// The high half of each SIMD lane is to_bf16(value, noise). The low half is rubbish.
HWY_INLINE Ints round_to_bf16(Floats values, Ints noise) {
  const Ints quiet_nan = hn::Or(bits_of(values), hn::Set(kInts, 0x400000));
  return hn::IfThenElse(hn::RebindMask(kInts, hn::IsNaN(values)), quiet_nan, bits_of(values) + noise);
}

// To nearest, ties to even.
HWY_INLINE Ints round_to_bf16(Floats values) {
  const Ints is_odd = hn::And(hn::ShiftRight<16>(bits_of(values)), hn::Set(kInts, 1));
  return round_to_bf16(values, is_odd + hn::Set(kInts, 0x7FFF));
}

HWY_INLINE Floats load_bf16(const uint16_t* values) {
  return from_bits(hn::ShiftLeft<16>(hn::PromoteTo(kInts, hn::LoadU(kHalves, values))));
}

HWY_INLINE void store_high_halves(Ints words, uint16_t* target) {
  const hn::RebindToSigned<decltype(kHalves)> shorts;
  hn::StoreU(hn::BitCast(kHalves, hn::DemoteTo(shorts, hn::ShiftRight<16>(words))), kHalves, target);
}

// Consecutive values of one type. The loop that takes it knows how many, and it travels in two registers.
template <typename Byte>
struct BasicRow {
  Byte* data;
  DType dtype;

  HWY_INLINE BasicRow(Byte* first, DType type) : data(first), dtype(type) {}
  // From the start of a tensor, or from a row that may be written.
  template <typename View>
    requires std::is_convertible_v<decltype(View::data), Byte*>
  HWY_INLINE BasicRow(const View& view)  // NOLINT(google-explicit-constructor)
      : data(view.data), dtype(view.dtype) {}

  HWY_INLINE BasicRow from(int64_t column) const { return {data + bytes_of(dtype, column), dtype}; }

  template <typename T>
  HWY_INLINE auto* as() const {
    return reinterpret_cast<std::conditional_t<std::is_const_v<Byte>, const T, T>*>(data);
  }
};
using Row = BasicRow<std::byte>;
using ConstRow = BasicRow<const std::byte>;

HWY_INLINE Row as_row(float* values) { return {reinterpret_cast<std::byte*>(values), DType::f32}; }
HWY_INLINE ConstRow as_row(const float* values) {
  return {reinterpret_cast<const std::byte*>(values), DType::f32};
}

// The next three are for inner loops. They check no bounds, because the operation has been validated, and
// they need an address, so they belong inside Context::parallel().
template <typename Byte>
HWY_INLINE BasicRow<Byte> row_at(const BasicTensor<Byte>& matrix, int64_t row, int64_t column = 0) {
  return BasicRow<Byte>(matrix).from(row * matrix.stride + column);
}

// All of `matrix` from that row and column onward.
template <typename Byte>
HWY_INLINE BasicTensor<Byte> submatrix_at(const BasicTensor<Byte>& matrix, int64_t row, int64_t column = 0) {
  return {row_at(matrix, row, column).data, matrix.dtype, matrix.rows - row, matrix.columns - column,
          matrix.stride};
}

template <typename Byte>
HWY_INLINE auto* floats_at(const BasicTensor<Byte>& matrix, int64_t row) {
  return matrix.template as<float>() + row * matrix.stride;
}

// The last, incomplete vector of a row. SIMD lanes from `count` on are zero, or are not stored.
Floats load_part(DType dtype, const std::byte* row, int64_t first, int64_t count);
void store_part(Floats values, DType dtype, std::byte* row, int64_t first, int64_t count);

// The columns [first, first + count) of rows that hold f32 or bf16. The type is tested on each access: the
// branch always goes the same way, and it spares compiling every kernel for every mix of types.
struct SimdLanes {
  int64_t first = 0;
  int64_t count = kSimdLanes;

  HWY_INLINE Floats read(ConstRow row) const {
    if (count < kSimdLanes) return load_part(row.dtype, row.data, first, count);
    if (HWY_LIKELY(row.dtype == DType::f32)) return load(row.as<float>() + first);
    return load_bf16(row.as<uint16_t>() + first);
  }

  HWY_INLINE void write(Row row, Floats values) const {
    if (count < kSimdLanes) return store_part(values, row.dtype, row.data, first, count);
    if (HWY_LIKELY(row.dtype == DType::f32)) return store(values, row.as<float>() + first);
    store_high_halves(round_to_bf16(values), row.as<uint16_t>() + first);
  }

  // Puts `filler` in the SIMD lanes that lie past the end of the row.
  HWY_INLINE Floats pad(Floats values, float filler = 0) const {
    if (count == kSimdLanes) return values;
    return hn::IfThenElse(hn::FirstN(kFloats, static_cast<size_t>(count)), values, splat(filler));
  }
};

// Calls body(SimdLanes) along a row. The end of the row gets the same arithmetic as the rest.
template <typename Body>
HWY_INLINE void for_each_vector(int64_t length, const Body& body) {
  int64_t first = 0;
  for (; first + kSimdLanes <= length; first += kSimdLanes) body(SimdLanes{first, kSimdLanes});
  if (first < length) body(SimdLanes{first, (length - first) & (kSimdLanes - 1)});
}

// Follows the parameters of a lambda that is the body of a hot loop.
#define GPTSMITH_INLINE __attribute__((always_inline))

// Calls body(0) to body(kCount - 1) with constants, so that an array of vectors can live in registers.
template <int64_t kCount, typename Body>
HWY_INLINE void unroll(const Body& body) {
#if HWY_TARGET == HWY_EMU128
  // Each portable vector operation is itself a loop, and g++ takes minutes over thousands of inlined copies.
#pragma GCC unroll 16
  for (int64_t i = 0; i < kCount; ++i) body(i);
#else
  if constexpr (kCount > 0) {
    unroll<kCount - 1>(body);
    body(kCount - 1);
  }
#endif
}

// These start to load memory into the second-level cache.
HWY_INLINE void prefetch_line(const std::byte* address) { __builtin_prefetch(address, 0, 2); }
HWY_INLINE void prefetch(const std::byte* address, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kCacheLine) prefetch_line(address + i);
}

// Transposes the square of four in each 128 bits of the rows. Such shuffles are cheap on every processor.
template <typename Tag>
HWY_INLINE void transpose_fours(Tag tag, std::array<hn::Vec<Tag>, 4>& rows) {
  const auto even_low = hn::InterleaveLower(tag, rows[0], rows[2]);
  const auto even_high = hn::InterleaveUpper(tag, rows[0], rows[2]);
  const auto odd_low = hn::InterleaveLower(tag, rows[1], rows[3]);
  const auto odd_high = hn::InterleaveUpper(tag, rows[1], rows[3]);
  rows = {hn::InterleaveLower(tag, even_low, odd_low), hn::InterleaveUpper(tag, even_low, odd_low),
          hn::InterleaveLower(tag, even_high, odd_high), hn::InterleaveUpper(tag, even_high, odd_high)};
}

// Four values from every fourth row, side by side. Loads do this part of the shuffling.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_fours(Tag tag, const float* values, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(tag, values);
  } else {
    const hn::Half<Tag> half;
    const float* later = values + static_cast<int64_t>(hn::MaxLanes(half)) * stride;
    return hn::Combine(tag, load_fours(half, later, stride), load_fours(half, values, stride));
  }
}

// Four neighbouring columns of as many rows as there are SIMD lanes, a column to a vector.
template <typename Tag>
HWY_INLINE std::array<hn::Vec<Tag>, 4> load_columns(Tag tag, const float* values, int64_t stride) {
  std::array<hn::Vec<Tag>, 4> fours;
  unroll<4>([&](int64_t i) GPTSMITH_INLINE { fours[i] = load_fours(tag, values + i * stride, stride); });
  transpose_fours(tag, fours);
  return fours;
}

// target[c][r] = source[r][c], moving bits. Both counts are multiples of 4.
void transpose(const float* source, int64_t source_stride, int64_t rows, int64_t columns, float* target,
               int64_t target_stride);

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
