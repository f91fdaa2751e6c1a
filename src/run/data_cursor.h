#pragma once

#include "checkpoint/run_state.h"
#include "data/mixture.h"
#include "run/resolve.h"
#include "train/trainer.h"

namespace gptsmith {

// Where a run is in its data.
class DataCursor {
 public:
  DataCursor(const MixedWindows& windows, const StepConfig& step,
             std::span<const double> reference_losses = {})
      : windows_(windows), step_(step), reference_losses_(reference_losses) {}

  DataPosition state() const;
  int64_t batch() const { return state_.batch; }
  // By source, how many times the run has been through it. Empty unless the data is a mixture.
  std::vector<std::pair<std::string, double>> epochs() const;

  // If the order is no longer the stored one, the new one begins at `step`. Each source goes on from the
  // window that it had reached, and a new one from its first.
  void restore(const DataPosition& state, int64_t step, const std::string& order_identity);

  // Of the batch of any number since the order began.
  WindowReader reader(int64_t number) const;
  void advance(int64_t batches = 1) { state_.batch += batches; }
  // Moves past any batches that a rewind has cut out.
  void pass_over(std::vector<BatchRange> cuts);

 private:
  std::vector<int64_t> positions() const;

  const MixedWindows& windows_;
  const StepConfig& step_;
  std::span<const double> reference_losses_;  // Two for each pair, where the data is of preferences.
  DataPosition state_;
};

// For a sampled softmax, how often each token is a target in the first windows of the run's order. Otherwise
// empty.
std::vector<int64_t> target_counts(const MixedWindows& windows, const StepConfig& step);

// For each source of a mixture, a line on its share and the epochs that it will have had when a run that is
// now at `state` ends. It warns of a source that would be repeated very often.
std::vector<std::string> forecast_sources(const MixedWindows& windows, const RunConfig& config,
                                          const RunState& state);

}  // namespace gptsmith
