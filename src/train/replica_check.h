#pragma once

#include "memory/storage.h"
#include "ops/collectives.h"

namespace gptsmith {

// Makes sure that every rank holds the same weights, which a faulty link or memory could silently change.
class ReplicaCheck {
 public:
  // For a single rank it allocates and does nothing.
  ReplicaCheck(Backend& backend, Communicator& communicator, const Tensor& weights);

  // Compares checksums on the first call and every hundredth. Throws Error, naming a rank that differs from
  // most.
  void before_step();

  int64_t bytes() const { return results_.bytes(); }

 private:
  Backend& backend_;
  Communicator& communicator_;
  Tensor weights_;
  Storage results_;
  int64_t calls_ = 0;
};

}  // namespace gptsmith
