// What the processor offers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backend/cpu/instruction_set.h"

namespace gptsmith::cpu {

// One way to run the kernels. Equal paths and precisions give equal bits.
struct CodePath {
  std::string_view name;
  InstructionSet instructions;
  Precision fastest = Precision::fp32;
};

// The paths that this processor can run, the best first. The last is the portable one.
std::vector<CodePath> code_paths();

std::string processor_name();

}  // namespace gptsmith::cpu
