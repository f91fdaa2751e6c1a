// What training minimises. The forward pass gives hidden states, an objective turns them into losses and
// their own gradient, and the backward pass takes that.
#pragma once

#include <span>
#include <string>

#include "model/weights.h"

namespace gptsmith {

// One micro-batch of N tokens, as an objective sees it.
struct ObjectiveInput {
  const Head& head;
  ConstTensor hidden;  // [N, C]
  Tensor losses;       // [N, 1] f32, to be written. Each term of the loss has one row, and the others are 0.
  float scale = 1;     // The gradients are those of scale * sum(losses).
  int64_t chunk_rows = 0;  // The most tokens whose logits may exist at a time.
  const Batch* batch = nullptr;
  std::span<double> figures;  // Optional. Each term adds to each of these.
  int64_t step = 0;
};

// It takes its memory from the pass, so the planner's rehearsal measures it with the rest of the step.
class Objective {
 public:
  virtual ~Objective() = default;

  // Writes the losses and the head's gradient, and returns that of the hidden states.
  virtual Buffer differentiate(Pass& pass, const ObjectiveInput& input) const = 0;
  // Writes the losses alone.
  virtual void measure(Pass& pass, const ObjectiveInput& input) const = 0;

  // How many terms the batch adds to the mean that is a step's loss.
  virtual int64_t terms_in(const Batch& batch) const { return batch.scored_tokens(); }
  // Each sequence's part of those.
  virtual std::vector<double> terms_by_sequence(const Batch& batch) const;
  // Other means over the terms, for the log.
  virtual std::vector<std::string> figure_names() const { return {}; }
};

// The cross-entropy of each token's target.
class NextTokenObjective final : public Objective {
 public:
  Buffer differentiate(Pass& pass, const ObjectiveInput& input) const override;
  void measure(Pass& pass, const ObjectiveInput& input) const override;
};

// KL(teacher || model) at each scored token.
class DistillationObjective final : public Objective {
 public:
  // The teacher has the model's vocabulary, and must outlive this.
  explicit DistillationObjective(const Weights& teacher) : teacher_(teacher) {}

  Buffer differentiate(Pass& pass, const ObjectiveInput& input) const override;
  void measure(Pass& pass, const ObjectiveInput& input) const override;

 private:
  // The call, and the teacher's hidden states that it reads.
  std::pair<CrossEntropy, Buffer> taught(const Pass& pass, const ObjectiveInput& input) const;

  const Weights& teacher_;
};

// Direct preference optimization. A reply's reward is beta times what its log-probability has gained on the
// reference's, and a pair's loss is -log sigmoid(the chosen one's reward - the rejected one's).
class PreferenceObjective final : public Objective {
 public:
  explicit PreferenceObjective(double beta) : beta_(beta) {}

  Buffer differentiate(Pass& pass, const ObjectiveInput& input) const override;
  void measure(Pass& pass, const ObjectiveInput& input) const override { score_pairs(pass, input); }
  int64_t terms_in(const Batch& batch) const override { return std::ssize(batch.pairs); }
  std::vector<double> terms_by_sequence(const Batch& batch) const override;
  std::vector<std::string> figure_names() const override {
    return {"reward_chosen", "reward_rejected", "margin", "accuracy"};
  }

 private:
  // Writes the losses and the figures. Returns the derivative of their sum by each token's cross-entropy.
  std::vector<float> score_pairs(Pass& pass, const ObjectiveInput& input) const;

  double beta_;
};

}  // namespace gptsmith
