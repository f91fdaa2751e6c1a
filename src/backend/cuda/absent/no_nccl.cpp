// Takes the place of host/nccl_*.cpp in a build without nccl.h.
#include "backend/cuda/cuda_backend.h"
#include "core/error.h"

namespace gptsmith::cuda {

std::unique_ptr<Transport> make_transport(Backend& /*backend*/, Communicator& /*communicator*/,
                                          double /*timeout_seconds*/) {
  throw InputError(
      "this gptsmith was built without NCCL, so it uses one GPU. Install NCCL and build it again");
}

}  // namespace gptsmith::cuda
