// Takes the place of src/backend/cuda/kernels/machine.cuh, which says what each function means, so that a
// host compiler accepts the kernels as they are.
#pragma once

#include <cmath>
#include <cstring>

#include "backend/cuda/emulator/runtime.h"
#include "backend/cuda/host/status.h"
#include "core/dtype.h"

// NOLINTBEGIN(readability-identifier-naming): CUDA's names.

#undef __launch_bounds__
#define __launch_bounds__(...)
#undef __grid_constant__
#define __grid_constant__
#define threadIdx dim3(gptsmith::emulator::place().thread)
#define blockIdx dim3(gptsmith::emulator::place().block)
#define blockDim dim3(gptsmith::emulator::place().launch->threads)
#define gridDim dim3(gptsmith::emulator::place().launch->blocks)
#define __syncthreads() gptsmith::emulator::meet_block(__LINE__)

namespace gptsmith::cuda::kernels {

inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t __float_as_uint(float value) { return std::bit_cast<uint32_t>(value); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline float cospif(float x) { return static_cast<float>(std::cos(M_PI * x)); }
inline float sinpif(float x) { return static_cast<float>(std::sin(M_PI * x)); }
inline float rsqrtf(float x) { return 1 / std::sqrt(x); }

// NOLINTEND(readability-identifier-naming)

template <typename... Parameters>
void start_kernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, size_t shared_bytes,
                  cudaStream_t stream, const Parameters&... arguments) {
  check(emulator::enqueue_kernel(stream, {grid.x, block.x, shared_bytes, [=] { kernel(arguments...); }}),
        "start a kernel");
}

template <typename Kernel>
bool is_compiled_for_current_gpu(Kernel /*kernel*/) {
  return true;
}

template <typename Layout>
Layout& shared_memory() {
  return *reinterpret_cast<Layout*>(emulator::shared_memory(sizeof(Layout)));
}

template <typename T>
T from_warp_lane(T value, int lane) {
  return std::bit_cast<T>(
      emulator::meet_warp(emulator::Instruction::shuffle, {std::bit_cast<uint32_t>(value)})[lane][0]);
}

inline uint32_t ballot(bool vote) {
  const auto& votes = emulator::meet_warp(emulator::Instruction::ballot, {vote ? 1U : 0U});
  uint32_t bits = 0;
  for (size_t lane = 0; lane < votes.size(); ++lane) bits |= votes[lane][0] << lane;
  return bits;
}

inline float flushed(float x) { return std::abs(x) < 0x1p-126F ? 0 : x; }
inline float fast_exp2(float x) { return flushed(std::exp2(x)); }
inline float fast_reciprocal(float x) { return flushed(1 / x); }

inline uint32_t to_bf16_pair(float low, float high) { return to_bf16(low) | uint32_t{to_bf16(high)} << 16; }
inline uint16_t round_to_f16(float value) { return to_f16(value); }
inline float widen_f16(uint16_t bits) { return from_f16(bits); }

inline uint16_t half_of(const emulator::Offer& words, size_t index) {
  return words[index / 2] >> (16 * (index % 2));
}

inline const auto& offer_matrix_row(const void* row) {
  emulator::Offer words{};
  emulator::require_shared(row, 16);
  std::memcpy(words.data(), row, 16);
  return emulator::meet_warp(emulator::Instruction::load_matrices, words);
}

inline void load_matrices(uint32_t (&out)[4], const void* row) {
  const auto& rows = offer_matrix_row(row);
  const size_t lane = threadIdx.x % 32;
  for (size_t matrix = 0; matrix < 4; ++matrix) out[matrix] = rows[8 * matrix + lane / 4][lane % 4];
}

inline void load_transposed_matrices(uint32_t (&out)[4], const void* row) {
  const auto& rows = offer_matrix_row(row);
  const size_t lane = threadIdx.x % 32;
  for (size_t matrix = 0; matrix < 4; ++matrix) {
    const size_t first = 8 * matrix + 2 * (lane % 4);
    out[matrix] = half_of(rows[first], lane / 4) | uint32_t{half_of(rows[first + 1], lane / 4)} << 16;
  }
}

// Warp lane 4g + t holds, for k = 2t and 2t + 1: a[g][k], a[g + 8][k], a[g][k + 8], a[g + 8][k + 8], b[k][g],
// b[k + 8][g], and the sums [g][k] and [g + 8][k].
inline void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  const auto& lanes =
      emulator::meet_warp(emulator::Instruction::multiply_add, {a[0], a[1], a[2], a[3], b0, b1});
  const size_t lane = threadIdx.x % 32;
  const auto dot = [](uint32_t x, uint32_t y) {
    return from_bf16(x) * from_bf16(y) + from_bf16(x >> 16) * from_bf16(y >> 16);
  };
  for (size_t i = 0; i < 4; ++i) {
    for (size_t t = 0; t < 4; ++t) {
      const emulator::Offer& row = lanes[lane / 4 * 4 + t];
      const emulator::Offer& column = lanes[4 * (2 * (lane % 4) + i % 2) + t];
      sums[i] += dot(row[i / 2], column[4]) + dot(row[i / 2 + 2], column[5]);
    }
  }
}

}  // namespace gptsmith::cuda::kernels
