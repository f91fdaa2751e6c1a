#pragma once

#include <span>
#include <vector>

#include "model/gpt2.h"
#include "text/vocabulary.h"

namespace gptsmith {

// Feeds tokens to the model through a KV cache and holds the logits for what comes next. It starts with one
// text, which branch() turns into several streams that grow in step.
//
// Positions are absolute, so a full cache cannot simply lose its oldest entry. The window slides by a quarter
// instead: the latest three quarters are read again from position 0.
class Decoder {
 public:
  // `capacity` is the most tokens that a stream will hold, at most the model's context.
  Decoder(const Gpt2& model, int64_t most_streams, int64_t capacity);

  // Adds from 1 to `capacity` tokens to the one text. Only before branch().
  void read(std::span<const Token> tokens);
  void branch(int64_t streams);
  // Adds one token to each stream.
  void advance(std::span<const Token> tokens);
  // Forgets all but the first `length` tokens. The logits are stale until more are added.
  void rewind(int64_t length);

  std::span<const float> logits(int64_t stream) const;  // Of real words only.
  std::span<const Token> window(int64_t stream) const { return windows_[stream]; }

  // Issues the largest calls that a decoder of this size can make, for rehearse().
  static void rehearse(const Gpt2& model, int64_t streams, int64_t capacity);

 private:
  void make_room(int64_t tokens);
  void catch_up();
  void run_piece(int64_t length, bool wants_logits);

  const Gpt2& model_;
  int64_t capacity_;
  KvCache cache_;
  std::vector<std::vector<Token>> windows_;  // Each stream's tokens. The cache holds their beginning.
  std::vector<float> logits_;                // [streams, padded_vocab(V)]
};

}  // namespace gptsmith
