#include "backend/cpu/kernels/rows.h"

#include "backend/cpu/kernels/weight_types.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

// target = function(sources...). The common case, all in f32, gets a loop without tests of types.
template <typename Function, typename... Sources>
HWY_INLINE void map_row(int64_t length, Row target, const Function& function, const Sources... sources) {
  if (target.dtype == DType::f32 && ((sources.dtype == DType::f32) && ...) && length % kSimdLanes == 0) {
    for (int64_t i = 0; i < length; i += kSimdLanes)
      store(function(load(sources.template as<float>() + i)...), target.as<float>() + i);
    return;
  }
  for_each_vector(length,
                  [&](SimdLanes at) GPTSMITH_INLINE { at.write(target, function(at.read(sources)...)); });
}

}  // namespace

void convert_row(ConstRow source, Row target, int64_t length) {
  const auto for_weights = [](DType dtype) { return dtype == DType::f16 || dtype == DType::q8; };
  if (for_weights(source.dtype) || for_weights(target.dtype)) {
    std::array<float, 4 * kQ8Block> wide{};
    for (int64_t first = 0; first < length; first += std::ssize(wide)) {
      const int64_t count = std::min<int64_t>(std::ssize(wide), length - first);
      widen(source, first, count, wide.data());
      round_row(wide.data(), target.from(first), count);
    }
    return;
  }
  map_row(length, target, [](Floats x) GPTSMITH_INLINE { return x; }, source);
}

void add(ConstRow first, ConstRow second, float weight, Row target, int64_t length) {
  map_row(
      length, target,
      [weight](Floats x, Floats y) GPTSMITH_INLINE { return hn::MulAdd(splat(weight), y, x); }, first,
      second);
}

void scale_row(ConstRow source, float weight, Row target, int64_t length) {
  map_row(length, target, [weight](Floats x) GPTSMITH_INLINE { return splat(weight) * x; }, source);
}

void apply_gelu(ConstRow source, Row target, int64_t length) {
  map_row(length, target, [](Floats x) GPTSMITH_INLINE { return gelu(x); }, source);
}

void multiply_by_gelu_slope(ConstRow source, ConstRow gelu_input, Row target, int64_t length) {
  map_row(
      length, target, [](Floats gradient, Floats x) GPTSMITH_INLINE { return gradient * gelu_slope(x); },
      source, gelu_input);
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
