// The back end for NVIDIA GPUs. This header needs no CUDA, and every build has these functions.
#pragma once

#include <memory>

#include "ops/backend.h"

namespace gptsmith::cuda {

struct Options {
  int gpu = 0;  // Among those that CUDA_VISIBLE_DEVICES leaves.
  Precision precision = Precision::automatic;
};

// Whether the program was built with CUDA.
bool is_built();

// Zero without a driver or without CUDA in the build. It loads none of the large libraries.
int gpu_count();

// Needs no GPU. Without one, automatic precision means bf16.
Traits traits(const Options& options);

// Throws an InputError that says what is missing: the build, the driver, the card or a library.
std::unique_ptr<Backend> make_backend(const Options& options);

}  // namespace gptsmith::cuda
