// All that a run knows besides its tensors and settings: state.json. Random streams and the schedule are pure
// functions of the settings and the two counters here, so they have no state of their own.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/integers.h"

namespace gptsmith {

// Batches [begin, end) in the data's order.
struct BatchRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const BatchRange&) const = default;
};

// Each part below has one owner in a run, which alone changes it.

// The guards'.
struct GuardState {
  std::vector<double> losses;  // Of the latest updates, oldest first.
  std::vector<double> gradient_norms;
  std::vector<int64_t> recent_skips;  // The bad batches, skipped or not, that count towards the next rewind.
  std::vector<int64_t> skips;         // Every batch that was computed and not applied, ascending.
  std::vector<BatchRange> rewinds;    // What each rewind cut out of the data's order.
  std::optional<int64_t> last_hard_batch;  // The latest spike that was applied because the model was sound.
  std::string settings_identity;           // Of the settings that alter the mathematics.
  int64_t settled_batch = 0;  // They and the data have held since this batch, so no rewind goes further back.

  bool operator==(const GuardState&) const = default;
};

// A batch that has been trained on, with its losses from just before that.
struct FittedBatch {
  int64_t step = 0;  // Steps done before it.
  int64_t batch = 0;
  double loss = 0;
  double probe_sum = 0;  // As in StepStats.
  bool is_hard = false;  // Its loss stood out, and the model was not at fault.

  bool operator==(const FittedBatch&) const = default;
};

// The health check's.
struct HealthState {
  std::vector<FittedBatch> recent;  // Oldest first.
  std::optional<double> best_loss;  // The lowest median of their losses, plus any rise that the data caused.
  std::vector<FittedBatch> witnesses;  // Some from the time of that median.
  int64_t best_step = 0;
  int64_t bad_checks = 0;  // In a row, of those that found the run diverged.

  bool operator==(const HealthState&) const = default;
};

enum class Health : uint8_t { unknown, healthy, unhealthy, diverged };
constexpr bool is_bad(Health health) { return health >= Health::unhealthy; }
std::string_view name_of(Health health);

// Of the weights at one moment.
struct Assessment {
  Health health = Health::unknown;
  double excess_loss = 0;  // Over the best that the run has reached.

  bool operator==(const Assessment&) const = default;
};

// Which windows of the data each batch takes. It begins anew when the user changes what `identity` stands
// for.
struct DataOrder {
  std::string identity;    // Of the data, the seed, the shuffling and the batch's shape.
  int64_t first_step = 0;  // The step and batch at which it began.
  int64_t first_batch = 0;
  int64_t first_window = 0;
  int64_t windows = 0;                 // In a batch.
  std::vector<int64_t> source_starts;  // Of a mixture: each source's own window when it began.

  int64_t window_of(int64_t batch) const { return first_window + (batch - first_batch) * windows; }
  bool operator==(const DataOrder&) const = default;
};

// The data cursor's.
struct DataPosition {
  int64_t batch = 0;  // The next in the data's order. It is ahead of the step once batches have been skipped.
  DataOrder order;
  std::string identity;  // Of the data.
  std::map<std::string, int64_t>
      source_positions;  // The next window of each source that has been in a mixture, by its identity.

  bool operator==(const DataPosition&) const = default;
};

// The best-loss tracker's.
struct ValidationState {
  std::optional<double> loss;  // If it was measured at this very step.
  std::optional<double> last_loss;
  std::optional<double> best_loss;
  int64_t best_step = 0;
  int64_t evaluations_since_best = 0;
  int64_t first_step = 0;  // Losses from before this step were measured on other tokens.

  bool operator==(const ValidationState&) const = default;
};

// The checkpointer's.
struct SaveState {
  std::string arithmetic;  // The kernels and sizes that decide the last bits.
  // The batch of the oldest checkpoint that is kept so that a rewind can load it. A rewind to before it
  // starts from step 0.
  std::optional<int64_t> anchor_batch;
  // Why the checkpoint was saved. If neither, it was for its validation loss alone.
  bool is_routine = false;  // One of the latest few that are kept.
  bool is_milestone = false;
  Assessment assessment;

  bool operator==(const SaveState&) const = default;
};

struct RunState {
  // The run's own.
  int64_t step = 0;               // Steps done.
  int64_t optimizer_updates = 0;  // Behind `step` if some batches had no scored token.
  std::optional<double> loss;     // Of the latest step.
  bool owes_hooks = false;        // It was saved ahead of the validation, tasks or samples of its step.
  std::string teacher;            // The identity of its weights, if there is one.

  DataPosition data;
  GuardState guards;
  HealthState health;
  ValidationState validation;
  SaveState saving;

  bool operator==(const RunState&) const = default;
};

std::string state_text(const RunState& state);
// Throws InputError. `source` names the text in errors.
RunState parse_state(std::string_view text, const std::string& source);

// The batch that made update number `step` (from 1), or that will if no guard steps in before then.
int64_t batch_of_step(const GuardState& guards, int64_t step);

}  // namespace gptsmith
