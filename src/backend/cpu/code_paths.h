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

  // In place of the one of the same precision.
  void adopt(const MicroKernel& kernel);
  Configuration configuration(Precision precision, int threads) const;

  std::string_view name;
  InstructionSet instructions;
  MicroKernel fp32;
  MicroKernel int16;
  MicroKernel bf16;
  MicroKernel int8;
  Precision for_training = Precision::fp32;  // What `auto` stands for.
  Precision for_scoring = Precision::fp32;   // Likewise, and for what int8 leaves out: fp32 or int16.
  bool has_wide_vnni = false;
};

// The paths that this processor can run and that passed the self-check, the best first.
// The last is the portable one.
const std::vector<CodePath>& code_paths();

}  // namespace gptsmith::cpu
