// Takes the place of host/ and kernels/ in a build without CUDA.
#include "backend/cuda/precision.h"
#include "core/error.h"

namespace gptsmith::cuda {

bool is_built() { return false; }

int gpu_count() { return 0; }

bool has_low_precision_arithmetic(int /*gpu*/) { return true; }

std::unique_ptr<Backend> make_backend(const Options& /*options*/) {
  throw InputError(
      "this gptsmith was built without CUDA; use [[device=cpu]], or install the CUDA toolkit and build with "
      "-DGPTSMITH_CUDA=ON (see docs/gpu.md)");
}

std::unique_ptr<Transport> make_transport(Backend& /*backend*/, Communicator& /*communicator*/,
                                          double /*timeout_seconds*/) {
  throw Error("this gptsmith was built without NCCL");
}

}  // namespace gptsmith::cuda
