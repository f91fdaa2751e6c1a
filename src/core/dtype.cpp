#include "core/dtype.h"

#include <array>
#include <cmath>
#include <cstddef>
#include <cstring>

#include "core/error.h"

namespace gptsmith {
namespace {

float load_value(DType dtype, const std::byte* address) {
  if (dtype == DType::f32) {
    float value = 0;
    std::memcpy(&value, address, sizeof value);
    return value;
  }
  uint16_t bits = 0;
  std::memcpy(&bits, address, sizeof bits);
  return dtype == DType::bf16 ? from_bf16(bits) : from_f16(bits);
}

void store_value(DType dtype, float value, std::byte* address) {
  if (dtype == DType::f32) {
    std::memcpy(address, &value, sizeof value);
    return;
  }
  const uint16_t bits = dtype == DType::bf16 ? to_bf16(value) : to_f16(value);
  std::memcpy(address, &bits, sizeof bits);
}

}  // namespace

std::string_view name_of(DType dtype) {
  constexpr std::array<std::string_view, 6> kNames = {"f32", "bf16", "f16", "f64", "i32", "q8"};
  return kNames.at(static_cast<size_t>(dtype));
}

float from_f16(uint16_t bits) {
  const uint32_t sign = uint32_t{bits & 0x8000U} << 16;
  const uint32_t shifted = uint32_t{bits & 0x7FFFU} << 13;
  if ((bits & 0x7C00U) == 0x7C00U) return std::bit_cast<float>(sign | 0x7F800000U | shifted);
  if ((bits & 0x7C00U) != 0) return std::bit_cast<float>(sign | (shifted + ((127U - 15U) << 23)));
  const float subnormal = static_cast<float>(bits & 0x3FFU) * 0x1p-24F;
  return sign != 0 ? -subnormal : subnormal;
}

uint16_t to_f16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const float size = std::fabs(value);
  if (std::isnan(value)) return static_cast<uint16_t>(sign | 0x7E00U);
  if (size >= 65520.0F) return static_cast<uint16_t>(sign | 0x7C00U);
  if (size < 0x1p-14F) return static_cast<uint16_t>(sign | static_cast<uint32_t>(std::lrint(size * 0x1p24F)));
  const uint32_t rebiased = std::bit_cast<uint32_t>(size) - ((127U - 15U) << 23);
  return static_cast<uint16_t>(sign | ((rebiased + 0xFFFU + ((rebiased >> 13) & 1U)) >> 13));
}

void convert(DType from, const void* source, DType to, void* target, int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(target, source, static_cast<size_t>(bytes_of(from, count)));
    return;
  }
  for (const DType dtype : {from, to}) {
    if (dtype == DType::f64 || dtype == DType::i32 || dtype == DType::q8)
      throw Error("cannot convert {} values", name_of(dtype));
  }
  const auto* in = static_cast<const std::byte*>(source);
  auto* out = static_cast<std::byte*>(target);
  for (int64_t i = 0; i < count; ++i) {
    store_value(to, load_value(from, in + i * size_of(from)), out + i * size_of(to));
  }
}

}  // namespace gptsmith
