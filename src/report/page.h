// The report: one HTML page with no script, which refers to nothing outside itself.
#pragma once

#include "formats/model_files.h"
#include "report/run_view.h"

namespace gptsmith {

// Gives each run a colour, and a name of its own. A live page reloads itself.
std::string report_page(std::vector<RunView> runs, bool is_live = false);
// For a model that is in no run.
std::string model_page(const ModelFiles& model);

// Whether the file is such a page, and so may be replaced.
bool is_report(const Path& file);
// Whether it is a live one, beside a log so fresh that a trainer may still be rewriting it.
bool is_live_report(const Path& file);

}  // namespace gptsmith
