// The parts of a report. Each is empty if there is nothing to show.
#pragma once

#include <span>

#include "formats/model_files.h"
#include "report/markup.h"
#include "report/run_view.h"

namespace gptsmith {

// A row for each run. Runs that can be compared are ranked, and each names the settings in which it differs.
Markup overview(std::span<const RunView> runs);
// Every setting, with a column for each run.
Markup settings_table(std::span<const RunView> runs);

// A square of colour before a name.
inline Markup keyed(const std::string& colour, const std::string& label) {
  return Markup::format(R"(<span class="key" style="background:{}"></span><bdi>{}</bdi>)", colour, label);
}

// Losses, scores, rate, gradient norm and throughput, with all runs in each chart.
Markup curve_charts(std::span<const RunView> runs);

// Each expert's latest load, with a warning if the routing has collapsed.
Markup expert_load_table(const RunView& run);

// The learned position embeddings of a model, or of a run's latest checkpoint.
Markup position_pictures(const ModelFiles& model);
Markup position_pictures(const RunView& run);

}  // namespace gptsmith
