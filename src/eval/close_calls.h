// A fast precision can tip the choice between two nearly equal endings. Scoring just those items again in
// fp32 gives fp32's choices at nearly the fast precision's speed.
#pragma once

#include "eval/task.h"

namespace gptsmith {

// The items of another task whose outcomes, at `precision`, are too close to trust. It refers to that task.
class CloseCalls final : public Task {
 public:
  CloseCalls(const Task& task, std::span<const Outcome> outcomes, Precision precision);

  std::string procedure() const override { return task_.procedure(); }
  int64_t items() const override { return std::ssize(items_); }
  int64_t outcomes_per_item() const override { return task_.outcomes_per_item(); }
  std::vector<Passage> passages(int64_t item) const override { return task_.passages(items_[item]); }
  Report report(std::span<const Outcome> /*outcomes*/) const override {
    return {.unit = "items", .count = items()};
  }

  // Puts this task's outcomes in their places among the other's.
  void settle(std::span<const Outcome> exact, std::span<Outcome> outcomes) const;

 private:
  const Task& task_;
  std::vector<int64_t> items_;
};

}  // namespace gptsmith
