// The parts of a report. Each is empty if there is nothing to show.
#pragma once

#include <span>

#include "report/markup.h"
#include "report/run_view.h"

namespace gptsmith {

// Losses, scores, rate, gradient norm and throughput, with all runs in each chart.
Markup curve_charts(std::span<const RunView> runs);

// Each expert's latest load, with a warning if the routing has collapsed.
Markup expert_load_table(const RunView& run);

// The learned position embeddings of the run's latest checkpoint.
Markup position_pictures(const RunView& run);

}  // namespace gptsmith
