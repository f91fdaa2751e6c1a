// The lines with which train, plan and bench say what they are about to do, and how it goes.
#pragma once

#include <string>

#include "run/run.h"

namespace gptsmith {

std::string describe_batch(const StepConfig& shape, int ranks);
std::string optimizer_name(const StepConfig& shape);
std::string describe_update(const StepConfig& shape, const Schedule& schedule);
std::string describe_memory(const MemoryPlan& plan, int64_t budget);

constexpr std::string_view kTrainSummary = "Train a model, from scratch or from given weights";
void announce(const RunSetup& setup);
std::string describe_step(const StepReport& report, int64_t steps);
Json outcome_json(const RunOutcome& outcome);

// Such as "35%  120 MiB of 336 MiB  48.0 MiB/s  4.5 s left".
std::string describe_progress(const ProgressStart& start, int64_t done, double seconds);
double fraction_done(const ProgressStart& start, int64_t done);

}  // namespace gptsmith
