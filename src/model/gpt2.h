// GPT-2, written once. forward.cpp and backward.cpp serve training, recomputation, evaluation, decoding and
// the rehearsals that size memory, on every device.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "model/activations.h"
#include "model/batch.h"
#include "model/kv_cache.h"
#include "model/parameters.h"

namespace gptsmith {

// Which elements dropout removes. Each place that uses it forks the stream, and an element's index counts
// from the start of the step, so masks do not depend on how the step is cut into micro-batches.
struct DropoutMasks {
  float rate = 0;
  RandomStream stream;
  int64_t first_token = 0;
};

// One micro-batch's forward and backward pass.
struct TrainingPass {
  const Batch& batch;
  const Parameters& gradients;
  Write write = Write::overwrite;
  float loss_scale = 1;                  // The gradients are those of loss_scale * sum(losses).
  Tensor losses;                         // [N, 1] f32, written
  std::span<const Recompute> recompute;  // One a layer. The first is not input_too.
  int64_t head_rows = kHeadGranule;      // How many tokens' logits exist at a time.
  DropoutMasks dropout;
  // Optional. Called with the index of each ParameterGroup, last to first, once its gradients are complete.
  std::function<void(int64_t group)> on_group_done;
};

// Which tokens to score, and where the results go. The fields are HeadLoss's.
struct Scoring {
  Tensor hidden;
  Tensor targets;
  Tensor losses;
  Tensor predictions;  // Optional.
  int64_t head_rows = kHeadGranule;
};

// A light handle: it owns nothing and holds no state between calls.
class Gpt2 {
 public:
  Gpt2(Backend& backend, Arena& arena, const ModelConfig& config, const Parameters& weights)
      : backend_(backend), arena_(arena), config_(config), weights_(weights) {}

  Backend& backend() const { return backend_; }
  Arena& arena() const { return arena_; }
  const ModelConfig& config() const { return config_; }

  void train(const TrainingPass& training) const;

  // The final norm's output, [N, C]. With a cache, the batch holds each stream's next tokens, and they join
  // it.
  Buffer hidden_states(const DeviceBatch& batch, KvCache* cache = nullptr) const;
  Buffer logits(const Tensor& hidden) const;  // [N, padded_vocab(V)] f32
  void score(const Scoring& scoring) const;

 private:
  // What every layer of one pass shares.
  struct Pass {
    const DeviceBatch& batch;
    KvCache* cache = nullptr;
    DropoutMasks dropout;
    const Parameters* gradients = nullptr;
    Write write = Write::overwrite;
  };
  using Tape = std::vector<BlockActivations>;

  // forward.cpp
  Buffer forward(const Pass& pass, std::span<const Recompute> recompute, Tape& tape) const;
  Buffer forward_block(const Pass& pass, int64_t layer, BlockActivations& saved) const;
  void fill_block(const Pass& pass, int64_t layer, BlockActivations& saved) const;
  void attend(const Pass& pass, int64_t layer, BlockActivations& saved) const;
  Buffer norm(const Tensor& input, const Affine& weights) const;
  void add_branch(const Pass& pass, int64_t site, Linear projection) const;
  Buffer take(const Pass& pass, int64_t columns) const;
  Buffer take_logits(int64_t tokens, int64_t head_rows) const;
  Dropout dropout_at(const Pass& pass, int64_t site, const Tensor& input, const Tensor& out) const;

  // backward.cpp
  Buffer backward_head(const Pass& pass, const TrainingPass& training, const Tensor& stream) const;
  void restore_block(const Pass& pass, int64_t layer, Tape& tape) const;
  void backward_block(const Pass& pass, int64_t layer, BlockActivations saved, const Tensor& d_stream) const;
  void backward_embedding(const Pass& pass, const Tensor& d_stream) const;
  void backward_branch(const Pass& pass, int64_t site, LinearBackward projection) const;

  // The places where dropout acts.
  static constexpr int64_t kEmbeddingSite = 0;
  static constexpr int64_t attention_site(int64_t layer) { return 2 * layer + 1; }
  static constexpr int64_t mlp_site(int64_t layer) { return 2 * layer + 2; }

  Backend& backend_;
  Arena& arena_;
  const ModelConfig& config_;
  const Parameters& weights_;
};

}  // namespace gptsmith
