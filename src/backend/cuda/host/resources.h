// Owners of the CUDA runtime's objects, all on the calling thread's current GPU.
#pragma once

#include <cuda_runtime_api.h>

#include "ops/backend.h"

namespace gptsmith::cuda {

// Owns a C library's handle, which is a pointer.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

enum class Urgency : uint8_t { normal, high };

class Stream {
 public:
  // An urgent stream's blocks start before the waiting blocks of others.
  explicit Stream(Urgency urgency = Urgency::normal);

  cudaStream_t get() const { return stream_.get(); }
  void finish() const;

 private:
  Owned<cudaStream_t> stream_;
};

class Event {
 public:
  explicit Event(bool is_timed = false);

  // Marks the end of the work queued so far. An event that was never recorded counts as passed.
  void record(cudaStream_t stream) const;
  // Holds back the later work of `stream` until the mark is passed. The host does not wait.
  void hold(cudaStream_t stream) const;
  void wait() const;
  bool is_passed() const;
  // Both must be timed, and passed.
  double seconds_since(const Event& earlier) const;

 private:
  Owned<cudaEvent_t> event_;
};

DeviceMemory allocate_on_device(int64_t bytes);
// Page-locked host memory, which the GPU copies to and from while the host goes on.
DeviceMemory allocate_pinned(int64_t bytes);
int64_t free_device_memory();

}  // namespace gptsmith::cuda
