// Keeps bad steps away from the weights.
//
// Every decision is a function of the run's state and of figures that all ranks share, so ranks agree, and a
// resumed run decides as the unbroken one did.
#pragma once

#include <functional>
#include <optional>

#include "checkpoint/run_state.h"
#include "train/metrics.h"
#include "train/safety_settings.h"

namespace gptsmith {

enum class Verdict : uint8_t {
  apply,
  skip,
  rewind,  // To a checkpoint at or before the start of the last of GuardState::rewinds.
};

class Guards {
 public:
  Guards(const GuardSettings& settings, RunState& state, Metrics& metrics)
      : settings_(settings), state_(state), metrics_(metrics) {}

  // Calls `compute`. If the result is suspicious, or a replay is due, calls it again until two results in a
  // row have the same bits. Returns the last. Throws Error if they keep differing.
  StepGradient confirmed(const std::function<StepGradient()>& compute);

  // Also moves the state on to the next batch. Throws Error if the run has diverged beyond repair.
  Verdict judge(const StepGradient& gradient);

  // Moves the state's batch past any that a rewind has cut out.
  void pass_over_cuts();

  // The earliest batch that the next rewind might go back to, if there can be one.
  std::optional<int64_t> rewind_reach() const;

 private:
  std::string suspicion(const StepGradient& gradient) const;
  bool has_rewinds_left() const { return std::ssize(state_.guards.rewinds) < settings_.max_rewinds; }
  void remember(const StepGradient& gradient);
  Verdict escalate(const StepGradient& gradient);

  const GuardSettings& settings_;
  RunState& state_;
  Metrics& metrics_;
};

}  // namespace gptsmith
