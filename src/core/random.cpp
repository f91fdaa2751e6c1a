#include "core/random.h"

#include <cmath>
#include <numbers>

namespace gptsmith {

// Box-Muller: the two halves of one 64-bit draw give a radius and an angle, and so two values.
void RandomStream::fill_normal(int64_t first, float deviation, std::span<float> out) const {
  for (size_t i = 0; i < out.size(); i += 2) {
    const uint64_t draw = bits((first + static_cast<int64_t>(i)) / 2);
    const float above_zero = static_cast<float>((draw >> 32) + 1) * 0x1p-32F;
    const float radius = deviation * std::sqrt(-2.0F * std::log(above_zero));
    const float angle = static_cast<float>(draw & 0xFFFFFFU) * (0x1p-23F * std::numbers::pi_v<float>);
    const float cosine = std::cos(angle);
    const float sine = std::sin(angle);
    out[i] = radius * cosine;
    if (i + 1 < out.size()) out[i + 1] = radius * sine;
  }
}

}  // namespace gptsmith
