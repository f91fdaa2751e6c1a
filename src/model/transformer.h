// The model, written once. It serves training, recomputation, scoring, decoding and the rehearsals that size
// memory, on every device:
//
//   residual  = embedding(tokens, positions)
//   residual += attention(norm(residual))      once a block
//   residual += mlp(norm(residual))            once a block, or a mixture of experts
//   hidden    = norm(residual)
//   logits    = head(hidden)
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/embedding.h"
#include "model/head.h"
#include "model/tape.h"

namespace gptsmith {

// The structure alone. The weights come with each Pass.
class Transformer {
 public:
  // Throws InputError for a shape that cannot be.
  explicit Transformer(const ModelConfig& config);

  // Returns the hidden states, [N, C].
  Buffer forward(Pass& pass, Tape& tape) const;
  // Calls on_group_done with the index of each ParameterGroup, last to first, once its gradients are
  // complete.
  void backward(Pass& pass, Tape& tape, Buffer d_hidden,
                const std::function<void(int64_t)>& on_group_done) const;

  const ModelConfig& config() const { return table_.config(); }
  const ParameterTable& parameters() const { return table_; }
  std::span<const Block> blocks() const { return blocks_; }
  const Head& head() const { return head_; }

  // In the matrix products of a forward and backward pass, with `context` tokens in a sequence.
  double training_flops_per_token(int64_t context) const;

 private:
  ParameterTable table_;
  Embedding embedding_;
  std::vector<Block> blocks_;
  Norm final_norm_;
  Head head_;
};

inline ParameterTable parameter_table(const ModelConfig& config) { return Transformer(config).parameters(); }
// One line for the user.
std::string describe_model(const ModelConfig& config);

int64_t parameter_count(const ModelConfig& config);         // Without any adapters.
int64_t active_parameter_count(const ModelConfig& config);  // Nor the experts that a token passes over.
int64_t trained_parameter_count(const ModelConfig& config);

}  // namespace gptsmith
