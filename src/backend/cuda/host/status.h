#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

namespace gptsmith::cuda {

// Throws an Error unless `status` is success. `action` completes "the GPU failed to ...".
void check(cudaError_t status, std::string_view action);

}  // namespace gptsmith::cuda
