// How evenly a mixture's routers deal out the tokens.
#pragma once

#include <span>

#include "checkpoint/run_log.h"

namespace gptsmith {

// `counts` is [layers, experts].
ExpertLoad load_from_counts(std::span<const double> counts, int64_t experts);

// The largest share in any layer, as a multiple of an even one.
double peak_load(const ExpertLoad& load);

// A layer has collapsed if a third of its experts each get under a tenth of an even share. It is empty if
// none has.
std::string describe_collapse(const ExpertLoad& load);

}  // namespace gptsmith
