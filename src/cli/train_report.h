// What `train` says before its first step and after its last.
#pragma once

#include "cli/call.h"
#include "train/run.h"

namespace gptsmith {

void announce(const RunPlan& plan, const Backend& backend, int ranks, int64_t budget);
MonitorOptions monitor_options(const Call& call, const RunPlan& plan, const Backend& backend, int ranks);
void print_outcome(const Call& call, const RunOutcome& outcome);

}  // namespace gptsmith
