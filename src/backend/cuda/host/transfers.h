#pragma once

#include <array>

#include "backend/cuda/host/resources.h"

namespace gptsmith::cuda {

// Copies between ordinary host memory and the GPU, in the order of one stream, through a ring of pinned
// slots. Several slots are in flight, so the host's copying overlaps the GPU's.
class Transfers {
 public:
  explicit Transfers(cudaStream_t stream);

  // Waits only if the ring is full. `source` is free again on return.
  void upload(const std::byte* source, std::byte* target, int64_t bytes);
  void download(const std::byte* source, std::byte* target, int64_t bytes);

 private:
  static constexpr int64_t kSlots = 32;
  static constexpr int64_t kSlotBytes = 512 * kKiB;

  std::byte* slot(int64_t turn) const { return pinned_.get() + turn % kSlots * kSlotBytes; }
  const Event& copied(int64_t turn) const { return copied_[turn % kSlots]; }

  cudaStream_t stream_;
  DeviceMemory pinned_;
  std::array<Event, kSlots> copied_;
  int64_t turn_ = 0;
};

}  // namespace gptsmith::cuda
