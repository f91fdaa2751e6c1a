// The back end for NVIDIA GPUs. This header needs no CUDA, and every build has these functions.
#pragma once

#include <filesystem>
#include <memory>

#include "ops/backend.h"
#include "ops/collectives.h"

namespace gptsmith::cuda {

struct Options {
  int gpu = 0;  // Among those that CUDA_VISIBLE_DEVICES leaves.
  Precision precision = Precision::automatic;
  // The fastest kind of kernels to allow: hopper, cudnn or tiled. Empty means cudnn.
  std::string kernels;
};

// Whether the program was built with CUDA.
bool is_built();

// Zero without a driver or without CUDA in the build. It loads none of the large libraries.
int gpu_count();

// Why gpu_count() is zero, if this machine does seem to have a GPU that is not hidden from us.
std::optional<std::string> gpu_obstacle();

// Whether NVIDIA's kernel module is loaded.
inline bool has_device_file() { return std::filesystem::exists("/dev/nvidiactl"); }

// Needs no GPU. Without one, automatic precision means bf16.
Traits traits(const Options& options);

// Throws an InputError that says what is missing: the build, the driver, the card or a library.
std::unique_ptr<Backend> make_backend(const Options& options);

// Joins the GPUs of all ranks through NCCL. Every rank calls it, with the very object that make_backend()
// gave it, which must outlive the transport. An exchange that stalls for `timeout_seconds` is abandoned, and
// the back end's next download() or finish() throws.
std::unique_ptr<Transport> make_transport(Backend& backend, Communicator& communicator,
                                          double timeout_seconds);

}  // namespace gptsmith::cuda
