#pragma once

#include <algorithm>
#include <cmath>

namespace gptsmith {

// What DPO makes of a pair of replies. Training and evaluation share it.
struct Rewards {
  double chosen = 0;
  double rejected = 0;

  double margin() const { return chosen - rejected; }
  // -log sigmoid(margin), in a form that cannot overflow.
  double loss() const { return std::max(-margin(), 0.0) + std::log1p(std::exp(-std::abs(margin()))); }
  // sigmoid(-margin), which is how fast the loss falls as the margin grows.
  double doubt() const { return 1 / (1 + std::exp(margin())); }
};

}  // namespace gptsmith
