// The innermost loops of matrix products, in portable SIMD.
#pragma once

#include "backend/cpu/kernels/vectors.h"
#include "backend/cpu/tile.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

// A tile of sums fills most of the registers. The rest hold a row of the right factor and one value of the
// left, so each step makes 12 to 24 multiply-adds out of 8 or 10 loads. No strip is wider than 32, because
// attention wastes half a strip on its diagonal, and pads heads to whole strips.
constexpr int64_t kTileRows = HWY_TARGET == HWY_AVX3 ? 8 : 6;
constexpr int64_t kTileVectors = HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr int64_t kStrip = kTileVectors * kLanes;

MicroKernel micro_kernel(Precision precision);

// A product of fp32 matrices that lie in the cache, unpacked. It is kStrip columns wide.
struct StripProduct {
  const float* left = nullptr;  // Element (i, k) is left[i * left_row_stride + k * left_depth_stride].
  int64_t left_row_stride = 1;
  int64_t left_depth_stride = 1;
  const float* right = nullptr;  // [depth][right_stride]
  int64_t right_stride = kStrip;
  int64_t rows = 0;
  int64_t depth = 0;
  float* out = nullptr;  // [rows][out_stride]
  int64_t out_stride = kStrip;
  Write write = Write::overwrite;
};

void multiply_strip(const StripProduct& product);

double spin_arithmetic(int64_t rounds);

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
