#pragma once

#include "ops/backend.h"

namespace gptsmith {

// A one-row tensor with an allocation of its own, for what lasts a whole run. It starts as zeros, which also
// makes the system hand over every page now rather than in the middle of the run.
class Storage : public Tensor {
 public:
  Storage() = default;
  Storage(Backend& backend, DType type, int64_t length) {
    if (length == 0) return;
    memory_ = backend.allocate(bytes_of(type, length));
    static_cast<Tensor&>(*this) = {memory_.get(), type, 1, length};
    backend.run(Zero{.target = *this});
  }

 private:
  DeviceMemory memory_;
};

}  // namespace gptsmith
