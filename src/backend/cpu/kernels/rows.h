// Small loops over the first `length` values of rows of f32 or bf16. A target may be one of the sources.
#pragma once

#include "backend/cpu/kernels/functions.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

// Either side may have any floating-point type.
void convert_row(ConstRow source, Row target, int64_t length);

// The same, and quick for short rows of f32.
HWY_INLINE void copy_row(ConstRow source, Row target, int64_t length) {
  if (HWY_UNLIKELY(source.dtype != DType::f32 || target.dtype != DType::f32 || length % kSimdLanes != 0)) {
    return convert_row(source, target, length);
  }
  for (int64_t i = 0; i < length; i += kSimdLanes)
    store(load(source.as<float>() + i), target.as<float>() + i);
}

// g++ 12 does not vectorise std::fill.
HWY_INLINE void fill(float* target, int64_t length, float value) {
  for_each_vector(length, [&](SimdLanes at) GPTSMITH_INLINE { at.write(as_row(target), splat(value)); });
}

// Then fills with zeros up to `padded_length`.
HWY_INLINE void copy_padded(ConstRow source, int64_t length, float* target, int64_t padded_length) {
  copy_row(source, as_row(target), length);
  if (length < padded_length) fill(target + length, padded_length - length, 0);
}

HWY_INLINE float value_at(ConstRow row, int64_t column) {
  return hn::GetLane(SimdLanes{column, 1}.read(row));
}

HWY_INLINE float dot(ConstRow first, ConstRow second, int64_t length) {
  Floats sum = zeros();
  for_each_vector(
      length, [&](SimdLanes at) GPTSMITH_INLINE { sum = hn::MulAdd(at.read(first), at.read(second), sum); });
  return sum_of(sum);
}

// target = first + weight second
void add(ConstRow first, ConstRow second, float weight, Row target, int64_t length);
// target += weight source
HWY_INLINE void add_scaled(ConstRow source, float weight, Row target, int64_t length) {
  add(target, source, weight, target, length);
}
void scale_row(ConstRow source, float weight, Row target, int64_t length);
void apply_gelu(ConstRow source, Row target, int64_t length);
void multiply_by_gelu_slope(ConstRow source, ConstRow gelu_input, Row target, int64_t length);

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
