// The CPU back end.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/backend.h"

namespace gptsmith::cpu {

struct Options {
  int threads = 1;
  Precision precision = Precision::automatic;
  std::string kernels;          // One of available_kernels(). Empty picks the best.
  DType matrices = DType::f32;  // Or, for inference, bf16, f16 or q8, whose rows are whole blocks.
  // For a run, `auto` may be int8, and int8 leaves out each Linear that does not allow it. So a run's
  // validation is never coarser than int16.
  bool trains = false;
};

// The code paths that this processor can run, the best first.
std::vector<std::string> available_kernels();

// Instant. Both throw InputError for a precision or a code path that a CPU, or this one, does not have.
Traits traits(const Options& options);
std::unique_ptr<Backend> make_backend(const Options& options);

// The two limits of the processor.
struct Roofline {
  double fma_flops = 0;         // In fp32, on registers alone.
  double bytes_per_second = 0;  // Read from memory.
};

// Takes about half a second and 256 MiB.
Roofline measure_roofline(int threads);

}  // namespace gptsmith::cpu
