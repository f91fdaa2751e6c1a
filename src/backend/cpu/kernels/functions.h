// The exponential and the activation functions, a vector at a time.
#pragma once

#include <limits>
#include <numbers>

#include "backend/cpu/kernels/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

constexpr float kLog2E = std::numbers::log2e_v<float>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Adding this to a small number rounds it to an integer and leaves that in the low bits of the sum.
constexpr float kRounder = 0x1.8p23F;

// 2^x on [-1/2, 1/2]: the polynomial of least relative error that is exact at 0.
HWY_INLINE Floats power_of_fraction(Floats x) {
  Floats power = hn::MulAdd(splat(0.0013264727F), x, splat(0.0096715126F));
  power = hn::MulAdd(power, x, splat(0.055507337F));
  power = hn::MulAdd(power, x, splat(0.24022242F));
  power = hn::MulAdd(power, x, splat(0.69314698F));
  return hn::MulAdd(power, x, splat(1));
}

// 2^x for x up to 127, within 2e-7. It is zero below -126, and NaN stays NaN.
HWY_INLINE Floats power_of_two(Floats x) {
#if HWY_TARGET == HWY_AVX3
  // One instruction gives the fraction, which is 0 for an infinity, and one applies the exponent.
  const Floats fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEAREST_INT)};
  return Floats{_mm512_scalef_ps(power_of_fraction(fraction).raw, (x - fraction).raw)};
#else
  const Floats biased_rounder = splat(kRounder + 127);
  const Floats exponent = x + biased_rounder;
  const Floats power = power_of_fraction(x - (exponent - biased_rounder));
  return hn::IfThenZeroElse(x < splat(-126), power * from_bits(hn::ShiftLeft<23>(bits_of(exponent))));
#endif
}

HWY_INLINE Floats sigmoid(Floats x) {
  return splat(1) / (splat(1) + power_of_two(hn::Min(x * splat(-kLog2E), splat(127))));
}

// (1 + tanh(u)) / 2 is sigmoid(2u), so gelu(x) = x sigmoid(kGeluLinear x + kGeluCubic x^3).
constexpr float kGeluLinear = 1.5957691216F;  // 2 sqrt(2 / pi)
constexpr float kGeluCubic = kGeluLinear * 0.044715F;

HWY_INLINE Floats gelu_gate(Floats x) {
  const Floats exponent = x * hn::MulAdd(x * x, splat(-kGeluCubic * kLog2E), splat(-kGeluLinear * kLog2E));
  return splat(1) / (splat(1) + power_of_two(hn::Min(exponent, splat(127))));
}

HWY_INLINE Floats gelu(Floats x) { return x * gelu_gate(x); }

// With s the gate, gelu'(x) = s + x s (1 - s) (kGeluLinear + 3 kGeluCubic x^2).
HWY_INLINE Floats gelu_slope(Floats x) {
  const Floats gate = gelu_gate(x);
  const Floats inner_slope = hn::MulAdd(x * x, splat(3 * kGeluCubic), splat(kGeluLinear));
  return hn::MulAdd(x * gate * (splat(1) - gate), inner_slope, gate);
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
