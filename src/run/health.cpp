#include "run/health.h"

#include <algorithm>
#include <cmath>

namespace gptsmith {
namespace {

constexpr int64_t kWindow = 20;  // Batches in a median, and steps between two checks of a drift.
constexpr int64_t kStreak = 3;   // So many hard batches in a row are a new subject.
constexpr int64_t kWitnesses = 4;
constexpr int64_t kTokensForJump = 100;  // A jump is large, and a drift small against the noise.
constexpr int64_t kTokensForDrift = 1000;
constexpr double kLeastDrift = 0.15;
constexpr double kLeastDoubt = 0.1;
constexpr int64_t kHopelessChecks = 3;
constexpr double kHugeLoss = 1e30;  // Stands for one that is not finite.

double median_of(std::vector<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

double level_of(std::span<const FittedBatch> batches) {
  std::vector<double> losses(batches.size());
  std::ranges::transform(batches, losses.begin(), &FittedBatch::loss);
  return median_of(std::move(losses));
}

// About one standard deviation of a batch's loss, which neither a trend nor a few outliers move.
double scatter_of(std::span<const FittedBatch> batches) {
  std::vector<double> changes;
  for (size_t i = 1; i < batches.size(); ++i)
    changes.push_back(std::abs(batches[i].loss - batches[i - 1].loss));
  return std::min(median_of(std::move(changes)), 1.0);
}

// The best of many medians is low by luck, and the scatter allows for that.
double drift_of(const HealthState& state, double level) {
  return level - state.best_loss.value_or(level) - scatter_of(state.recent) / 2;
}

std::span<const FittedBatch> last_of(std::span<const FittedBatch> batches, int64_t count) {
  return batches.last(std::min<int64_t>(count, std::ssize(batches)));
}

double least_loss(std::span<const FittedBatch> batches) {
  return std::ranges::min(batches, {}, &FittedBatch::loss).loss;
}

// The hard batches at the end.
std::span<const FittedBatch> streak_of(std::span<const FittedBatch> batches) {
  return batches.last(std::find_if_not(batches.rbegin(), batches.rend(), std::mem_fn(&FittedBatch::is_hard)) -
                      batches.rbegin());
}

Assessment graded(double excess, Health at_best) {
  const Health bad = excess > HealthCheck::kDivergedExcess ? Health::diverged : Health::unhealthy;
  return {.health = excess > HealthCheck::kUnhealthyExcess ? bad : at_best, .excess_loss = excess};
}

// Those nearest the median are typical of their time, even if the newest came after some damage.
void choose_witnesses(HealthState& state, double level) {
  state.witnesses = state.recent;
  std::ranges::sort(state.witnesses, {},
                    [&](const FittedBatch& one) { return std::pair(std::abs(one.loss - level), one.step); });
  state.witnesses.resize(std::min<int64_t>(kWitnesses, std::ssize(state.witnesses)));
  std::erase_if(state.witnesses,
                [&](const FittedBatch& one) { return one.loss > level + HealthCheck::kUnhealthyExcess; });
}

}  // namespace

HealthCheck::HealthCheck(int64_t vocab, bool has_subjects, Probe probe)
    : untrained_loss_(std::log(static_cast<double>(vocab))),
      has_subjects_(has_subjects),
      probe_(std::move(probe)) {}

void HealthCheck::restore(const RunState& stored, bool compares, bool has_new_data) {
  state_ = stored.health;
  if (!compares) {
    const bool stays_diverged = stored.saving.assessment.health == Health::diverged && !has_new_data;
    state_ = {.best_loss = stays_diverged ? state_.best_loss : std::nullopt};
  } else if (!state_.best_loss && stored.optimizer_updates > 0 &&
             stored.saving.assessment.health == Health::unknown) {
    state_.best_loss =
        untrained_loss_ + 1;  // It was saved with no record of health, and did at least this well.
  }
}

double HealthCheck::level() const { return level_of(state_.recent); }

bool HealthCheck::is_hopeless() const {
  return state_.bad_checks >= kHopelessChecks && level() > untrained_loss_;
}

bool HealthCheck::is_beyond_doubt(const Assessment& assessment) const {
  return state_.bad_checks >= kLastingChecks || assessment.excess_loss > 3 * kDivergedExcess ||
         (!has_subjects_ && std::ssize(state_.recent) > kStreak);
}

// The training losses tell of the time up to a few steps ago, and a probe of the rest. Where those look bad,
// the witnesses have the last word.
Assessment HealthCheck::assess(bool is_in_doubt) const {
  if (state_.recent.empty()) return {.health = state_.best_loss ? Health::unknown : Health::healthy};
  double excess = assess_without_probes().excess_loss + std::max(recent_rise(is_in_doubt), 0.0);
  if (excess > kUnhealthyExcess && !state_.witnesses.empty())
    excess = std::clamp(rise_on(state_.witnesses, kTokensForDrift), 0.0, excess);
  return graded(excess, Health::healthy);
}

Assessment HealthCheck::assess_without_probes() const {
  if (state_.recent.empty()) return {};
  const double latest = std::max(level(), least_loss(last_of(state_.recent, kStreak)));
  return graded(std::max(drift_of(state_, latest), 0.0), Health::unknown);
}

HealthState HealthCheck::with_batch(int64_t step, int64_t batch, const StepStats& stats) const {
  HealthState next = state_;
  if (stats.scored_tokens == 0 || !std::isfinite(stats.loss)) return next;
  next.recent.push_back({step, batch, stats.loss, stats.probe_sum, is_hard(stats.loss)});
  if (std::ssize(next.recent) > kWindow) next.recent.erase(next.recent.begin());

  if (const auto streak = streak_of(next.recent); std::ssize(streak) >= kStreak) {
    if (is_new_subject(streak)) {
      next.best_loss = level_of(streak) - std::max(drift_of(state_, level()), 0.0);
      next.recent = std::vector(streak.begin(), streak.end());
      choose_witnesses(next, level_of(next.recent));
    }
    for (FittedBatch& one : next.recent) one.is_hard = false;
  }
  if (const double level = level_of(next.recent); level <= next.best_loss.value_or(level)) {
    next.best_loss = level;
    next.best_step = step;
    choose_witnesses(next, level);
  }
  if ((step + 1) % kWindow == 0) check_drift(next);
  return next;
}

bool HealthCheck::stands_out(double loss) const {
  return loss - level() > std::max(kUnhealthyExcess, 3 * scatter_of(state_.recent));
}

// Whether the loss stands out for the data's sake.
bool HealthCheck::is_hard(double loss) const {
  if (state_.recent.empty() || !stands_out(loss) || drift_of(state_, level()) > kDivergedExcess) return false;
  if (state_.recent.back().is_hard && has_subjects_) return true;
  return recent_rise(true) < std::min((loss - level()) / 2, kDivergedExcess);
}

// The model must be learning the streak, and not have been damaged by it. Early on, all batches have only
// just been fitted, which can hide damage for a step or two, so those are looked at again.
bool HealthCheck::is_new_subject(std::span<const FittedBatch> streak) const {
  if (!has_subjects_ || rise_on(streak.first(kStreak - 1), kTokensForJump) >= kUnhealthyExcess) return false;
  const auto before =
      std::span(state_.recent).first(std::max<int64_t>(std::ssize(state_.recent) - kStreak + 1, 0));
  return std::ssize(before) >= kWindow / 2 ||
         rise_on(before, kTokensForDrift / 2) < (least_loss(streak) - level_of(before)) / 2;
}

// The loss has crept up. If the witnesses' has not, the data has got harder.
void HealthCheck::check_drift(HealthState& state) const {
  const double level = level_of(state.recent);
  const double drift = drift_of(state, level);
  const bool has_evidence = drift > kLeastDrift && !state.witnesses.empty();
  const double rise = has_evidence ? std::max(rise_on(state.witnesses, kTokensForDrift), 0.0) : drift;
  if (has_evidence && rise < std::min(drift / 2, kUnhealthyExcess)) state.best_loss = level - rise;
  state.bad_checks = std::min(drift, rise) > kDivergedExcess ? state.bad_checks + 1 : 0;
}

// What the last few updates have done. A large update fits the batches just before it at the cost of all
// others, so where there is doubt, those from the middle of the window decide. In a streak of hard batches
// the older ones are being forgotten, so then it is measured on the streak.
double HealthCheck::recent_rise(bool is_in_doubt) const {
  if (const auto streak = streak_of(state_.recent); has_subjects_ && !streak.empty())
    return rise_on(streak, kTokensForJump);
  if (!is_in_doubt) {
    const auto latest = last_of(state_.recent, kStreak + 1);
    const double rise = rise_on(latest, kTokensForJump);
    if (rise < kLeastDoubt &&
        std::ranges::none_of(latest, [&](const FittedBatch& one) { return stands_out(one.loss); }))
      return rise;
  }
  std::vector<FittedBatch> older(state_.recent.rbegin() + std::ssize(state_.recent) / 2,
                                 state_.recent.rend());
  std::erase_if(older, [&](const FittedBatch& one) { return stands_out(one.loss); });
  older.resize(std::min<int64_t>(kWitnesses, std::ssize(older)));
  return rise_on(older, kTokensForDrift / 2);
}

// How much higher the loss of a token is now than before these were trained on. It takes them in order.
double HealthCheck::rise_on(std::span<const FittedBatch> batches, int64_t enough_tokens) const {
  double rise = 0;
  int64_t tokens = 0;
  for (size_t i = 0; i < batches.size() && tokens < enough_tokens; ++i) {
    const ProbeLoss now = probe_(batches[i]);
    rise += now.sum - batches[i].probe_sum;
    tokens += now.scored_tokens;
  }
  if (!std::isfinite(rise)) return kHugeLoss;
  return tokens == 0 ? 0 : rise / static_cast<double>(tokens);
}

}  // namespace gptsmith
