#pragma once

#include "memory/arena.h"
#include "model/config.h"
#include "ops/backend.h"

namespace gptsmith {

// The keys and values of the tokens seen so far, for texts of equal length that are decoded together.
// They start as one sequence, so that a shared prompt is read once, and then branch.
class KvCache {
 public:
  KvCache(const Traits& traits, Arena& arena, const ModelConfig& config, int64_t most_sequences,
          int64_t capacity)
      : sequence_rows_(round_up(capacity, kCacheGranule)),
        layer_rows_(most_sequences * sequence_rows_),
        memory_(arena.take(traits.activations, config.layers * layer_rows_,
                           2 * config.kv_heads * config.head_size)) {}

  int64_t sequences() const { return sequences_; }
  Tensor layer(int64_t index) const {
    return memory_.slice_rows(index * layer_rows_, sequences_ * sequence_rows_);
  }

  // Makes `sequences` copies of the first sequence.
  void branch(Backend& backend, int64_t sequences) {
    sequences_ = sequences;
    for (int64_t first = 0; first < memory_.rows; first += layer_rows_) {
      for (int64_t sequence = 1; sequence < sequences; ++sequence) {
        backend.run(Copy{.source = memory_.slice_rows(first, sequence_rows_),
                         .target = memory_.slice_rows(first + sequence * sequence_rows_, sequence_rows_)});
      }
    }
  }

  // Tokens held for each sequence. The model's forward pass adds to it; lowering it forgets the latest.
  int64_t length() const { return length_; }
  void set_length(int64_t length) { length_ = length; }

 private:
  int64_t sequence_rows_;
  int64_t layer_rows_;
  int64_t sequences_ = 1;
  int64_t length_ = 0;
  Buffer memory_;
};

}  // namespace gptsmith
