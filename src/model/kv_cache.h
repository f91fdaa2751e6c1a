#pragma once

#include "memory/arena.h"
#include "model/config.h"
#include "ops/backend.h"

namespace gptsmith {

// The keys and values of the tokens seen so far, for several texts of equal length that are decoded together.
class KvCache {
 public:
  KvCache(const Traits& traits, Arena& arena, const ModelConfig& config, int64_t streams, int64_t capacity)
      : streams_(streams),
        rows_per_layer_(streams * round_up(capacity, kCacheGranule)),
        memory_(arena.take(traits.activations, config.layers * rows_per_layer_, 2 * config.width)) {}

  int64_t streams() const { return streams_; }
  Tensor layer(int64_t index) const { return memory_.slice_rows(index * rows_per_layer_, rows_per_layer_); }

  // Tokens held for each stream. The model's forward pass adds to it; lowering it forgets the latest.
  int64_t length() const { return length_; }
  void set_length(int64_t length) { length_ = length; }

 private:
  int64_t streams_;
  int64_t rows_per_layer_;
  int64_t length_ = 0;
  Buffer memory_;
};

}  // namespace gptsmith
