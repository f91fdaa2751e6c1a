// Rotary positions: channel pair j of each head turns by position * frequency[j].
#pragma once

#include <vector>

#include "core/integers.h"

namespace gptsmith {

struct RotaryConfig {
  // Ways to slow the rotation by `factor`, so that a model reads more than it was first trained on.
  enum class Scaling : uint8_t {
    none,
    linear,  // Every pair.
    llama3,  // The pairs that turned fewer than `slow_turns` times in the original context. Those that turned
             // more than `fast_turns` times stay, and those between are blended by their turns.
    yarn,    // The same, but blended by their index.
  };

  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  int64_t original_context = 0;
  double slow_turns = 0;
  double fast_turns = 0;
  bool blends_whole_pairs = true;  // Whether yarn rounds the ends of its blend outward.
  double amplitude = 1;            // Multiplies the cosines and sines.

  // One for each pair.
  std::vector<float> frequencies(int64_t head_size) const;
  // Each pair's unscaled frequency over that.
  std::vector<float> slowdowns(int64_t head_size) const;

  bool operator==(const RotaryConfig&) const = default;
};

}  // namespace gptsmith
