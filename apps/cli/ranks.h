// Running a command as one process, or as several.
#pragma once

#include <functional>

#include "cli/command_line.h"
#include "run/request.h"
#include "runtime/runtime.h"

namespace gptsmith {

// Runs `body` in this process, or with --ranks starts processes that each do. Among many ranks only the first
// is heard, except that any may report the error that ends them all.
int run_on_ranks(const Invocation& invocation, StepSettings& settings,
                 const std::function<int(Runtime&)>& body);

}  // namespace gptsmith
