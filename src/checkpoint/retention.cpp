#include "checkpoint/retention.h"

#include <algorithm>
#include <limits>

namespace gptsmith {

std::vector<Fate> decide_fates(std::span<const RunState> states, const Retention& retention) {
  std::vector<Fate> fates(states.size(), Fate::remove);
  int64_t routine_left = retention.keep;
  for (size_t i = states.size(); i-- > 0;) {
    const RunState& state = states[i];
    if (state.is_milestone) fates[i] = retention.milestone_weights_only ? Fate::keep_weights : Fate::keep;
    if (state.is_routine && routine_left-- > 0) fates[i] = Fate::keep;
  }
  if (retention.rewind_batch) {
    const size_t after =
        std::ranges::upper_bound(states, *retention.rewind_batch, {}, &RunState::batch) - states.begin();
    if (after > 0) fates[after - 1] = Fate::keep;
    if (after < states.size()) fates[after] = Fate::keep;
  }
  if (const std::optional<size_t> best = best_of(states)) fates[*best] = Fate::keep;
  if (!states.empty()) fates.back() = Fate::keep;
  // Before the first routine save there would be nothing to fall back on if the newest were damaged.
  const bool lacks_spare = std::ranges::count(fates, Fate::keep) == 1 && retention.keep > 1;
  if (lacks_spare && states.size() > 1 && !states.back().is_routine) fates[states.size() - 2] = Fate::keep;
  return fates;
}

std::optional<size_t> best_of(std::span<const RunState> states) {
  constexpr double kNone = std::numeric_limits<double>::infinity();
  // Losses on other data do not compare.
  const auto loss_of = [&](const RunState& state) {
    return state.data_identity == states.back().data_identity ? state.val_loss.value_or(kNone) : kNone;
  };
  const auto best = std::ranges::min_element(states, {}, loss_of);
  if (best == states.end() || loss_of(*best) == kNone) return std::nullopt;
  return best - states.begin();
}

}  // namespace gptsmith
