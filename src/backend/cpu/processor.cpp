#include "backend/cpu/processor.h"

#include <hwy/targets.h>

#include <fstream>

namespace gptsmith::cpu {

std::vector<CodePath> code_paths() {
  std::vector<CodePath> paths;
  [[maybe_unused]] const int64_t targets = hwy::SupportedTargets();
#if defined(__x86_64__)
  if ((targets & HWY_AVX3) != 0) paths.push_back({"avx512", N_AVX3::instruction_set()});
  if ((targets & HWY_AVX2) != 0) paths.push_back({"avx2", N_AVX2::instruction_set()});
#elif defined(__aarch64__)
  paths.push_back({"neon", N_NEON::instruction_set()});
#endif
  paths.push_back({"portable", N_EMU128::instruction_set()});
  return paths;
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown processor";
}

}  // namespace gptsmith::cpu
