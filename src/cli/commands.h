// The commands, each in the file of its name.
#pragma once

#include "cli/call.h"

namespace gptsmith {

// data

// training

// models

// evaluation

}  // namespace gptsmith
