// Element types, and conversions between the floating-point ones.
#pragma once

#include <array>
#include <bit>
#include <string_view>

#include "core/integers.h"

namespace gptsmith {

// q8 is for the weights of decoding on the CPU. Its values come in blocks, each a Q8Block.
enum class DType : uint8_t { f32, bf16, f16, f64, i32, q8 };

constexpr int64_t kQ8Block = 64;

struct Q8Block {
  float scale = 0;
  std::array<int8_t, kQ8Block> values{};
};

// Not for q8.
constexpr int64_t size_of(DType dtype) {
  if (dtype == DType::f64) return 8;
  return dtype == DType::bf16 || dtype == DType::f16 ? 2 : 4;
}

// For q8, the count is a multiple of kQ8Block.
constexpr int64_t bytes_of(DType dtype, int64_t count) {
  return dtype == DType::q8 ? count / kQ8Block * int64_t{sizeof(Q8Block)} : count * size_of(dtype);
}

std::string_view name_of(DType dtype);

constexpr float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// Adds `noise` below the cut and truncates. Uniform noise makes this stochastic rounding. NaN stays NaN.
constexpr uint16_t to_bf16(float value, uint16_t noise) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  return static_cast<uint16_t>(is_nan ? (bits >> 16) | 0x40U : (bits + noise) >> 16);
}

// Rounds to nearest, ties to even.
constexpr uint16_t to_bf16(float value) {
  return to_bf16(value, static_cast<uint16_t>(0x7FFFU + ((std::bit_cast<uint32_t>(value) >> 16) & 1U)));
}

float from_f16(uint16_t bits);
uint16_t to_f16(float value);  // Rounds to nearest, ties to even.

// Converts `count` values between f32, bf16 and f16 on the host. Neither side need be aligned.
void convert(DType from, const void* source, DType to, void* target, int64_t count);

}  // namespace gptsmith
