// A model's matrices as PackWeight leaves them, so that a step packs each once, and not in every micro-batch.
#pragma once

#include "memory/arena.h"
#include "memory/storage.h"
#include "model/parameters.h"
#include "ops/backend.h"

namespace gptsmith {

// It lies in the arena, and is out of date once the weights change. A frozen model's stays right for a whole
// run, and has memory of its own.
class PackedWeights {
 public:
  PackedWeights() = default;  // Holds none.
  // A sampled softmax reads only some of the head's rows, so it does without that.
  PackedWeights(Backend& backend, Arena& arena, const ParameterTable& table, const WeightViews& weights,
                bool int8_forward, bool with_head = true);

  // Absent if it holds none for that parameter.
  ConstTensor operator[](ParameterId id) const {
    if (id >= views_.size()) return {};
    return views_[id];
  }
  int64_t own_bytes() const { return lasting_.bytes(); }

 private:
  Buffer passing_;
  Storage lasting_;
  WeightViews views_;
};

}  // namespace gptsmith
