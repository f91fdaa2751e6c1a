// Runs a task's items through a model: packed without padding, and with the head only on scored rows.
#pragma once

#include <functional>

#include "eval/task.h"
#include "model/gpt2.h"
#include "ops/collectives.h"

namespace gptsmith {

struct ScorerOptions {
  int64_t context = 0;       // The one that the task was made for.
  int64_t batch_tokens = 0;  // A batch has room for this many, or for one context if that is more.
  int64_t head_rows = kHeadGranule;
  const Gpt2* reference = nullptr;  // Optional. It has the model's vocabulary, back end and arena.
  int threads = 1;                  // For the divergence from it.
};

class Scorer {
 public:
  Scorer(const Gpt2& model, const ScorerOptions& options) : model_(model), options_(options) {
    options_.batch_tokens = std::max(options.batch_tokens, options.context);
  }

  // The ranks share the items out. Each gets all the outcomes, which do not depend on the number of ranks.
  // `on_progress` is told how many more of this rank's items are done.
  std::vector<Outcome> score(const Task& task, Communicator& communicator,
                             const std::function<void(int64_t)>& on_progress = {}) const;

  // The most that score() ever asks of the arena and the workspace. For a rehearsal.
  void rehearse() const;

 private:
  // The hidden states have a row for each probe, and may have more.
  Buffer probed_states(const Gpt2& model, const Passage& passage) const;
  void add_losses(std::span<const Probe> probes, const Tensor& hidden, std::span<Outcome> outcomes) const;
  void add_divergences(const Passage& passage, const Tensor& hidden, std::span<Outcome> outcomes) const;

  Gpt2 model_;
  ScorerOptions options_;
};

}  // namespace gptsmith
