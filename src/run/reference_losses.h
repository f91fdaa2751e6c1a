// What DPO needs of its reference model: the loss of every reply. They are computed before the trainer takes
// its memory, and kept in the run's folder, so the reference is never in memory beside the model.
#pragma once

#include <vector>

#include "run/client.h"
#include "run/setup.h"

namespace gptsmith {

constexpr const char* kReferenceFile = "reference.json";

// Two for each of a split's Pairs. Both are empty for a run that is not of preferences.
struct ReferenceLosses {
  std::vector<double> train;
  std::vector<double> val;
  int stop_reason = 0;  // If it is set, they are not all there.
};

// Reads them, or computes and saves them if the folder has none for this data, context and reference. Every
// rank calls it. What has been computed is saved as it goes, and on a request to stop.
ReferenceLosses reference_losses(RunSetup& setup, const Interrupts& interrupts);

// Throws InputError unless the reference can score the run's pairs, within the memory budget.
void require_suitable_reference(const RunSetup& setup);

}  // namespace gptsmith
