// What `plan` knows about a run: its memory, and the alternatives to it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "train/budget.h"

namespace gptsmith {

// The chosen micro-batch and head chunk at one level of recomputation.
struct LevelForecast {
  std::string name;
  MemoryPlan plan;
  double extra_work = 0;                       // As a fraction of the work with no recomputation.
  std::optional<int64_t> largest_micro_batch;  // Known if there is a budget. 0 if not even one row fits.
};

struct Forecast {
  MemoryPlan plan;  // The one that train would choose, or the leanest if none fits.
  bool fits = true;
  std::string shortage;                        // If it does not fit, what would.
  std::optional<int64_t> largest_micro_batch;  // At the level asked for, or with auto at the best one for it.
  std::vector<LevelForecast> levels;
  double store_everything_bytes =
      0;  // The activations of the same micro-batch, by Korthikanti et al. (2022).
};

Forecast forecast(const Traits& traits, const StepShape& shape, int ranks, const Footprint& side_work,
                  const MemorySettings& settings, const std::optional<Budget>& budget);

}  // namespace gptsmith
