// Takes the place of host/ and kernels/ in a build without CUDA.
#include "backend/cuda/precision.h"
#include "core/error.h"

namespace gptsmith::cuda {

bool is_built() { return false; }

int gpu_count() { return 0; }

std::optional<std::string> gpu_obstacle() {
  if (!has_device_file()) return std::nullopt;
  return "this gptsmith was built without CUDA (see docs/gpu.md)";
}

bool has_low_precision_arithmetic(int /*gpu*/) { return true; }

std::unique_ptr<Backend> make_backend(const Options& /*options*/) {
  throw InputError(
      "this gptsmith was built without CUDA; use [[device=cpu]], or install the CUDA toolkit and build with "
      "-DGPTSMITH_CUDA=ON (see docs/gpu.md)");
}

}  // namespace gptsmith::cuda
