// From hidden states to the vocabulary: logits = hidden table'. A tied head's table is the token embedding.
// Shapes: N tokens, V tokens to choose from.
#pragma once

#include "model/pass.h"

namespace gptsmith {

// The cross-entropy of each row of `hidden`. The first four fields are HeadLoss's.
struct CrossEntropy {
  ConstTensor hidden;
  ConstTensor targets;
  Tensor losses;
  Tensor predictions;                 // Optional.
  int64_t chunk_rows = kHeadGranule;  // How many tokens' logits exist at a time.
  int64_t most_rows = 0;              // As in RowCount.
  ConstTensor weights;                // These three are optional, and HeadLoss's too.
  ConstTensor teacher_hidden;
  ConstTensor teacher_table;
};

class Head {
 public:
  Head() = default;
  Head(ParameterId table, int64_t vocab) : table_(table), vocab_(vocab) {}

  ParameterId table() const { return table_; }

  // [N, padded_vocab(V)] f32
  Buffer logits(const ModelContext& context, const ConstTensor& hidden, int64_t most_rows) const;

  void cross_entropy(const ModelContext& context, const CrossEntropy& call) const;

  // The same, and the backward pass of scale * sum(losses) with it, since the logits are not kept. Returns
  // the gradient of the hidden states.
  Buffer cross_entropy_backward(Pass& pass, const CrossEntropy& call, float scale) const;

 private:
  // Room for the logits of one chunk of tokens.
  struct Chunk {
    Buffer own;
    Buffer teachers;
  };

  Chunk take_chunk(const ModelContext& context, const CrossEntropy& call) const;
  HeadLoss loss_of(const ModelContext& context, const CrossEntropy& call, const Chunk& chunk) const;

  ParameterId table_ = 0;  // [V, C]
  int64_t vocab_ = 0;
};

}  // namespace gptsmith
