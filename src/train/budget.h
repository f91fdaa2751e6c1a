// From the user's memory settings to a plan, or to a refusal that says what would fit.
#pragma once

#include "train/planner.h"
#include "train/settings.h"

namespace gptsmith {

// Throws InputError for a policy or a head chunk that is not valid.
LayoutRequest layout_request(const MemorySettings& settings, const StepShape& shape);

struct Budget {
  int64_t bytes = 0;  // For one rank.
  int sharers = 1;    // The ranks that divide --memory-budget among them.
};

// --memory-budget, or else what is free. Ranks that compute in one host's memory share it equally.
Budget rank_budget(const MemorySettings& settings, const Backend& backend, int ranks_on_host);

// Chooses the layout and writes it into the settings. Throws InputError if nothing fits.
MemoryPlan fit_in_budget(MemorySettings& settings, MemoryGauge& gauge, const Budget& budget);

// Why nothing fits: the least budget that would do, and the flags that would lower it.
std::string explain_shortage(const LayoutRequest& request, MemoryGauge& gauge, const Budget& budget);

// Such as "micro-batch 4, head rows 1024, recompute full".
std::string describe_layout(const StepLayout& layout);

}  // namespace gptsmith
