// How often a model prefers the chosen reply of a pair to the rejected one, and by how much.
#pragma once

#include <memory>

#include "data/pairs.h"
#include "eval/task.h"

namespace gptsmith {

// An item is a pair, with an outcome for each reply.
class PreferenceTask final : public Task {
 public:
  // `count` of them, from `first` on.
  PreferenceTask(const std::shared_ptr<const Pairs>& pairs, int64_t count, int64_t first = 0)
      : stored_(pairs), first_(first), count_(count) {}
  PreferenceTask() = default;

  // To one that has no stored pairs. A text keeps its first `context` tokens, and must fit that.
  void add(Pair pair, int64_t context);

  std::string procedure() const override { return "the sum of each reply's log-probabilities"; }
  int64_t items() const override { return count_; }
  int64_t outcomes_per_item() const override { return 2; }
  std::vector<Passage> passages(int64_t item) const override;
  // A reply's reward is its log-probability.
  Report report(std::span<const Outcome> outcomes) const override {
    return preference_report(outcomes, {}, 1);
  }

  // As in DPO, a reply's reward is beta times what its loss has fallen from the reference's, which has one
  // for each outcome. The figures are acc, margin and, with a reference, loss.
  static Report preference_report(std::span<const Outcome> outcomes, std::span<const double> reference,
                                  double beta);

 private:
  int64_t held_bytes() const override { return held_bytes_; }

  std::shared_ptr<const Pairs> stored_;
  std::vector<Pair> added_;
  int64_t first_ = 0;
  int64_t count_ = 0;
  int64_t held_bytes_ = 0;
};

std::vector<double> losses_of(std::span<const Outcome> outcomes);

constexpr double kUsualDpoBeta = 0.1;

}  // namespace gptsmith
