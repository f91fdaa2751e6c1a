// A check at start-up, because no test machine has every instruction set, compiler and hypervisor.
#pragma once

#include <vector>

#include "backend/cpu/code_paths.h"

namespace gptsmith::cpu {

// Runs a tiny layer on each path in each precision, and drops, with a warning, the paths whose result
// differs from that of the last one. It takes a millisecond or two.
std::vector<CodePath> keep_sound_paths(std::vector<CodePath> paths);

}  // namespace gptsmith::cpu
