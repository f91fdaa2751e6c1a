// The files that a run's settings name, in a form that holds from any folder and at any later time.
#pragma once

#include "run/request.h"

namespace gptsmith {

// The folder that a MODEL stands for now: RUN and RUN/best move on. A name that is not on the disk is the
// hub's, or an error to come, and stays as it is.
std::string pinned_model(const std::string& name);

// Makes the paths absolute, and pins the model to start from.
// A model's name that the run has stored stays as it is, even if it has become a link.
void pin_paths(RunRequest& settings, const std::optional<RunRequest>& stored);

// Whether a model that is given now may be the one that was pinned as `pinned`.
bool may_be_same_model(const std::string& given, const std::string& pinned);

}  // namespace gptsmith
