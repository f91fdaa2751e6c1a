#include "backend/cpu/kernels/vectors.h"

#include <array>

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

HWY_NOINLINE Floats load_part(DType dtype, const std::byte* row, int64_t first, int64_t count) {
  std::array<float, kLanes> values{};
  convert(dtype, row + first * size_of(dtype), DType::f32, values.data(), count);
  return load(values.data());
}

HWY_NOINLINE void store_part(Floats values, DType dtype, std::byte* row, int64_t first, int64_t count) {
  std::array<float, kLanes> stored{};
  store(values, stored.data());
  convert(DType::f32, stored.data(), dtype, row + first * size_of(dtype), count);
}

// Squares of four need only shuffles within 128 bits, which are cheap on every processor.
void transpose(const float* source, int64_t source_stride, int64_t rows, int64_t columns, float* target,
               int64_t target_stride) {
  const hn::Full128<float> four;
  for (int64_t row = 0; row < rows; row += 4) {
    for (int64_t column = 0; column < columns; column += 4) {
      const float* in = source + row * source_stride + column;
      const auto a = hn::LoadU(four, in);
      const auto b = hn::LoadU(four, in + source_stride);
      const auto c = hn::LoadU(four, in + 2 * source_stride);
      const auto d = hn::LoadU(four, in + 3 * source_stride);
      const auto ac_low = hn::InterleaveLower(four, a, c);
      const auto ac_high = hn::InterleaveUpper(four, a, c);
      const auto bd_low = hn::InterleaveLower(four, b, d);
      const auto bd_high = hn::InterleaveUpper(four, b, d);
      float* out = target + column * target_stride + row;
      hn::StoreU(hn::InterleaveLower(four, ac_low, bd_low), four, out);
      hn::StoreU(hn::InterleaveUpper(four, ac_low, bd_low), four, out + target_stride);
      hn::StoreU(hn::InterleaveLower(four, ac_high, bd_high), four, out + 2 * target_stride);
      hn::StoreU(hn::InterleaveUpper(four, ac_high, bd_high), four, out + 3 * target_stride);
    }
  }
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
