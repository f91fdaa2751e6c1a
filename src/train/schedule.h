// The learning rate over a run.
#pragma once

#include "core/integers.h"

namespace gptsmith {

struct Schedule {
  enum class Kind : uint8_t { cosine, wsd, linear, constant };

  Kind kind = Kind::cosine;
  double peak = 0;
  double floor = 0;
  int64_t warmup = 0;
  int64_t steps = 1;
  int64_t decay_steps = 0;  // For wsd (warmup, stable, decay): the length of the final linear fall.

  // For the update that follows `step` earlier ones. Above zero from the first.
  double rate(int64_t step) const;
};

}  // namespace gptsmith
