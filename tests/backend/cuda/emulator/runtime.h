// What the stand-ins share: the emulated GPUs' memory and streams.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "backend/cuda/emulator/threads.h"

namespace gptsmith::emulator {

// Runs one call of a C interface under the emulator's lock. If it throws, this keeps the message for
// last_fault() and returns false.
bool succeeds(const std::function<void()>& call);
const char* last_fault();

// The rest is for use inside succeeds().

// Throws Error with `rule` as its message.
void require(bool holds, const char* rule);
// The bytes must lie within one allocation on the current GPU, or on that of the stream that is running.
void require_on_device(const void* address, int64_t bytes);

int current_gpu();

// Returns false if it cannot run yet. It is tried again later.
using Task = std::function<bool()>;
// Gives the number of tasks that came before it in the stream.
int64_t enqueue(cudaStream_t stream, Task task);
// Runs the stream's first `tasks` tasks, as far as they can run. True if all of them have.
bool advance(cudaStream_t stream, int64_t tasks);
// Lets other threads make their calls until `is_done()`.
void block_until(const std::function<bool()>& is_done);

// For the kernels' machine.cuh. It takes the lock itself.
cudaError_t enqueue_kernel(cudaStream_t stream, Launch launch);

}  // namespace gptsmith::emulator
