// GELU as x * sigmoid(2u), where u = sqrt(2/pi) (x + 0.044715 x^3). That equals the form with tanh, takes two
// special-function instructions, and stays finite and accurate in both tails.
#pragma once

#include "backend/cuda/kernels/common.cuh"

namespace gptsmith::cuda::kernels {

constexpr float kGeluLinear = 1.59576912F;  // 2u = x (kGeluLinear + kGeluCubic x^2)
constexpr float kGeluCubic = 0.044715F * kGeluLinear;

__device__ inline float gelu_gate(float x) {
  return fast_reciprocal(1.0F + fast_exp2(x * fmaf(x * x, -kLog2E * kGeluCubic, -kLog2E * kGeluLinear)));
}

__device__ inline float gelu(float x) { return x * gelu_gate(x); }

// With s the gate: s + x s (1 - s) 2u'
__device__ inline float gelu_slope(float x) {
  const float gate = gelu_gate(x);
  return fmaf(x * fmaf(-gate, gate, gate), fmaf(x * x, 3 * kGeluCubic, kGeluLinear), gate);
}

}  // namespace gptsmith::cuda::kernels
