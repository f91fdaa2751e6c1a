// Runs a task's items through a model: packed without padding, and with the head only on scored rows.
#pragma once

#include <functional>

#include "eval/task.h"
#include "model/gpt2.h"

namespace gptsmith {

// Of every `ranks` items, this process scores number `rank`.
struct ItemShare {
  int64_t rank = 0;
  int64_t ranks = 1;
};

struct ScorerOptions {
  int64_t batch_tokens = 0;  // At least the context that the task was made for.
  int64_t head_rows = kHeadGranule;
  const Gpt2* reference = nullptr;  // Optional. It has the model's vocabulary, back end and arena.
  int threads = 1;                  // For the divergence from it.
};

class Scorer {
 public:
  Scorer(const Gpt2& model, const ScorerOptions& options) : model_(model), options_(options) {}

  // Other ranks' outcomes are zero, so adding up all ranks' results gives the whole task's, with no rounding.
  // `on_progress` is told how many more items are done.
  std::vector<Outcome> score(const Task& task, ItemShare share = {},
                             const std::function<void(int64_t)>& on_progress = {}) const;

  // The most that score() ever asks of the arena and the workspace. For a rehearsal.
  void rehearse() const;

 private:
  void score_batch(const Passage& passage, std::span<Outcome> outcomes) const;
  Buffer probed_states(const Gpt2& model, const Passage& passage) const;
  std::vector<double> divergences(const Tensor& hidden, const Tensor& reference_hidden) const;

  Gpt2 model_;
  ScorerOptions options_;
};

}  // namespace gptsmith
