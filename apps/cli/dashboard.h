// The two lines at the foot of a terminal that show how a run is doing.
#pragma once

#include <array>
#include <optional>

#include "report/run_history.h"

namespace gptsmith {

struct DashboardFacts {
  int64_t steps = 0;
  double flops_per_token = 0;        // On each rank.
  std::optional<double> peak_flops;  // Of a known GPU.
  int64_t memory_bytes = 0;
};

// Each is narrower than `columns`; what does not fit is left out. The history has at least one step.
std::array<std::string, 2> dashboard_lines(const DashboardFacts& facts, const RunHistory& history,
                                           double seconds_per_step, int64_t columns);

}  // namespace gptsmith
