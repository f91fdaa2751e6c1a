#include "train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace gptsmith {

double Schedule::rate(int64_t step) const {
  if (step < warmup) return peak * static_cast<double>(step + 1) / static_cast<double>(warmup);
  const int64_t decay_start = kind == Kind::wsd ? std::max(warmup, steps - decay_steps) : warmup;
  if (kind == Kind::constant || step < decay_start) return peak;
  if (step >= steps) return floor;
  const double progress = static_cast<double>(step - decay_start) / static_cast<double>(steps - decay_start);
  const double height = kind == Kind::cosine ? (1 + std::cos(std::numbers::pi * progress)) / 2 : 1 - progress;
  return floor + height * (peak - floor);
}

}  // namespace gptsmith
