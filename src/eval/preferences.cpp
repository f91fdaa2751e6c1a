#include "eval/preferences.h"

#include <algorithm>

#include "eval/statistics.h"
#include "model/preference.h"

namespace gptsmith {

void PreferenceTask::add(Pair pair, int64_t context) {
  for (PromptAndReply& text : pair) {
    text.tokens.resize(std::min<int64_t>(context, std::ssize(text.tokens)));
    held_bytes_ += static_cast<int64_t>(2 * sizeof(text) + text.tokens.capacity() * sizeof(Token));
  }
  added_.push_back(std::move(pair));
  ++count_;
}

std::vector<Passage> PreferenceTask::passages(int64_t item) const {
  std::vector<Passage> both;
  for (const auto& [tokens, reply_start] : stored_ ? stored_->read(first_ + item) : added_[item]) {
    Passage passage = continuation_passages(tokens, reply_start, std::ssize(tokens)).front();
    for (Probe& probe : passage.probes) probe.outcome = std::ssize(both);
    both.push_back(std::move(passage));
  }
  return both;
}

Report PreferenceTask::preference_report(std::span<const Outcome> outcomes, std::span<const double> reference,
                                         double beta) {
  const auto reward_of = [&](size_t index) {
    return beta * ((reference.empty() ? 0 : reference[index]) - outcomes[index].loss);
  };
  std::vector<double> margins;
  std::vector<double> losses;
  for (size_t index = 0; index < outcomes.size(); index += 2) {
    const Rewards rewards{reward_of(index), reward_of(index + 1)};
    margins.push_back(rewards.margin());
    losses.push_back(rewards.loss());
  }
  const std::vector<double> ones(margins.size(), 1);
  const int64_t right = std::ranges::count_if(margins, [](double margin) { return margin > 0; });
  Report report{
      .unit = "items",
      .count = std::ssize(ones),
      .figures = {proportion("acc", right, std::ssize(ones)), ratio("margin", margins, ones, Sign::any)}};
  if (!reference.empty()) report.figures.push_back(ratio("loss", losses, ones));
  return report;
}

std::vector<double> losses_of(std::span<const Outcome> outcomes) {
  std::vector<double> losses(outcomes.size());
  std::ranges::transform(outcomes, losses.begin(), &Outcome::loss);
  return losses;
}

}  // namespace gptsmith
