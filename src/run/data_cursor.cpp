#include "run/data_cursor.h"
#include "core/units.h"
#include "run/stored_settings.h"

#include <algorithm>

namespace gptsmith {

std::vector<int64_t> DataCursor::positions() const {
  if (!windows_.mixture().is_mixed()) return {};
  return windows_.positions(state_.order.window_of(state_.batch), state_.order.source_starts);
}

DataPosition DataCursor::state() const {
  DataPosition state = state_;
  for (size_t source = 0; const int64_t position : positions())
    state.source_positions[windows_.mixture().sources()[source++].dataset.identity()] = position;
  return state;
}

std::vector<std::pair<std::string, double>> DataCursor::epochs() const {
  std::vector<std::pair<std::string, double>> all;
  for (const int64_t position : positions()) {
    const size_t source = all.size();
    all.emplace_back(
        windows_.mixture().sources()[source].name,
        static_cast<double>(position) / static_cast<double>(windows_.of_source(source).per_epoch()));
  }
  return all;
}

void DataCursor::restore(const DataPosition& state, int64_t step, const std::string& order_identity) {
  const Mixture& mixture = windows_.mixture();
  state_ = state;
  state_.identity = mixture.identity();
  if (order_identity == state.order.identity) return;

  std::map<std::string, int64_t> reached = state.source_positions;
  if (state.order.source_starts.empty() && !state.identity.empty())
    reached[state.identity] = state.order.window_of(state.batch);
  if (mixture.is_mixed() || !state.source_positions.empty()) state_.source_positions = reached;
  state_.order = {
      .identity = order_identity, .first_step = step, .first_batch = state.batch, .windows = step_.windows};
  if (!mixture.is_mixed()) {
    state_.order.first_window = reached[mixture.identity()];
    return;
  }
  for (const Mixture::Source& source : mixture.sources())
    state_.order.source_starts.push_back(reached[source.dataset.identity()]);
}

WindowReader DataCursor::reader(int64_t number) const {
  static_assert(kUnscoredTarget == kIgnoredTarget);
  return [this, first = state_.order.window_of(number)](int64_t index, Batch& batch, int64_t place) {
    const auto part = [&](std::vector<int32_t>& values) {
      return std::span(values).subspan(place * step_.context, step_.context);
    };
    std::vector<PairPlace> pairs;
    windows_.read(first + index, state_.order.source_starts,
                  {part(batch.tokens), part(batch.targets), part(batch.positions), &pairs});
    for (const PairPlace& pair : pairs) {
      batch.pairs.push_back({place * step_.context + pair.first,
                             {reference_losses_[2 * pair.index], reference_losses_[2 * pair.index + 1]}});
    }
  };
}

void DataCursor::pass_over(std::vector<BatchRange> cuts) {
  std::ranges::sort(cuts, {}, &BatchRange::begin);
  for (const BatchRange& cut : cuts) {
    if (cut.begin <= state_.batch) state_.batch = std::max(state_.batch, cut.end);
  }
}

std::vector<int64_t> target_counts(const MixedWindows& windows, const StepConfig& step) {
  constexpr int64_t kCountedTokens = 1 << 21;  // Stored runs depend on it.
  if (!step.update.sampled_softmax) return {};
  std::vector<int64_t> counts(step.model.vocab);
  Batch window = Batch::blank(1, step.context);
  for (int64_t index = 0; index < std::min(windows.per_epoch(), divide_up(kCountedTokens, step.context));
       ++index) {
    windows.read(index, {}, {window.tokens, window.targets, window.positions});
    for (const int32_t target : window.targets) {
      if (target != kIgnoredTarget) ++counts[target];
    }
  }
  return counts;
}

std::vector<std::string> forecast_sources(const MixedWindows& windows, const RunConfig& config,
                                          const RunState& state) {
  constexpr double kManyEpochs = 10;
  const Mixture& mixture = windows.mixture();
  DataCursor cursor(windows, config.step);
  cursor.restore(state.data, state.step, order_identity(config.settled, mixture.identity()));
  cursor.advance(config.schedule.steps - state.step);
  std::vector<std::string> lines;
  for (const auto& [name, epochs] : cursor.epochs()) {
    const Mixture::Source& source = mixture.sources()[lines.size()];
    lines.push_back(fmt::format("{}: {:.3g}% of the batches, {:.3g} epochs of its {} tokens", name,
                                100 * source.share, epochs,
                                format_count(source.dataset.tokens(Split::train))));
    if (epochs > kManyEpochs)
      warn(
          "{} would be repeated {:.0f} times, and may be learnt by heart. A lower weight in [[mix]] repeats "
          "it less",
          name, epochs);
  }
  return lines;
}

}  // namespace gptsmith
