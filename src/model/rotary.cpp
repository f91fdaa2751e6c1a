#include "model/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace gptsmith {
namespace {

// In f32, as the models were trained: at position 100,000 the last bit is a hundredth of a radian.
float plain_frequency(const RotaryConfig& config, int64_t pair, int64_t head_size) {
  return 1 / std::pow(static_cast<float>(config.theta),
                      static_cast<float>(2 * pair) / static_cast<float>(head_size));
}

// From 0 for a pair that keeps its frequency to 1 for one that is slowed by the whole factor.
double slowed_share(const RotaryConfig& config, int64_t pair, int64_t head_size) {
  using enum RotaryConfig::Scaling;
  if (config.scaling == none || config.scaling == linear) return config.scaling == linear ? 1 : 0;
  const double turns_at_one = static_cast<double>(config.original_context) / (2 * std::numbers::pi);
  if (config.scaling == llama3) {
    const double turns = turns_at_one * plain_frequency(config, pair, head_size);
    return std::clamp((config.fast_turns - turns) / (config.fast_turns - config.slow_turns), 0.0, 1.0);
  }
  const auto size = static_cast<double>(head_size);
  const auto pair_with = [&](double turns) {
    return size * std::log(turns_at_one / turns) / (2 * std::log(config.theta));
  };
  double first = pair_with(config.fast_turns);
  double last = pair_with(config.slow_turns);
  first = std::max(config.blends_whole_pairs ? std::floor(first) : first, 0.0);
  last = std::min(config.blends_whole_pairs ? std::ceil(last) : last, size - 1);
  return std::clamp((static_cast<double>(pair) - first) / (last == first ? 1e-3 : last - first), 0.0, 1.0);
}

}  // namespace

std::vector<float> RotaryConfig::slowdowns(int64_t head_size) const {
  std::vector<float> values(head_size / 2);
  for (int64_t pair = 0; pair < head_size / 2; ++pair) {
    const double share = slowed_share(*this, pair, head_size);
    values[pair] = static_cast<float>(1 / (1 - share + share / factor));
  }
  return values;
}

std::vector<float> RotaryConfig::frequencies(int64_t head_size) const {
  std::vector<float> values = slowdowns(head_size);
  for (int64_t pair = 0; pair < head_size / 2; ++pair)
    values[pair] = plain_frequency(*this, pair, head_size) / values[pair];
  return values;
}

}  // namespace gptsmith
