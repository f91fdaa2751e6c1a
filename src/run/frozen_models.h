// What a run keeps in its own folder of the models that it rests on, so that no other run can take them away.
#pragma once

#include "run/setup.h"

namespace gptsmith {

// For the first rank, once the folder is open. A base that is another run's checkpoint, and so may be rotated
// out, is copied to RUN/base, and setup.base_record then names that. `trunk` is the run that a new branch
// leaves.
void keep_frozen_models(RunSetup& setup, const std::optional<Path>& trunk);

}  // namespace gptsmith
