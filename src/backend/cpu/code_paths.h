// What the processor offers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backend/cpu/instruction_set.h"

namespace gptsmith::cpu {

// One way to run the kernels. Equal paths and precisions give equal bits.
struct CodePath {
  // With the micro-kernels that are written in C++.
  CodePath(std::string_view path_name, const InstructionSet& instruction_set);

  const MicroKernel& micro_kernel(Precision precision) const;

  std::string_view name;
  InstructionSet instructions;
  MicroKernel fp32;
  MicroKernel int16;
  MicroKernel bf16;
  Precision fastest = Precision::fp32;
  bool has_wide_vnni = false;
};

// The paths that this processor can run and that passed the self-check, the best first.
// The last is the portable one.
const std::vector<CodePath>& code_paths();

std::string processor_name();

}  // namespace gptsmith::cpu
