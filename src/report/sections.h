// The parts of a report. Each is empty if there is nothing to show.
#pragma once

#include <span>

#include "report/markup.h"
#include "report/run_view.h"

namespace gptsmith {

// Losses, scores, rate, gradient norm and throughput, with all runs in each chart.
Markup curve_charts(std::span<const RunView> runs);

// The learned position embeddings of the run's latest checkpoint.
Markup position_pictures(const RunView& run);

}  // namespace gptsmith
