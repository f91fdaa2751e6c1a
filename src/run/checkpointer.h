// Decides when a run saves, and which of its checkpoints stay.
#pragma once

#include "checkpoint/checkpoint_writer.h"
#include "core/stopwatch.h"
#include "run/run_plan.h"

namespace gptsmith {

// Why a checkpoint may be due, besides the step.
struct SaveOccasion {
  int64_t step = 0;
  bool is_requested = false;
  bool is_last = false;                 // This start of the run takes no more steps.
  bool is_best = false;                 // By the validation loss.
  std::optional<int64_t> rewind_reach;  // From the guards.
};

// Every rank makes the same calls in the same order.
class Checkpointer {
 public:
  // `tokenizer` may be null.
  Checkpointer(Runtime& runtime, const RunPlan& plan, const Path& folder, TrainingTensors tensors,
               std::shared_ptr<const Tokenizer> tokenizer, BaseModel base);

  const SaveState& state() const { return state_; }
  // Call when the run has started from, or gone back to, `checkpoint`. Null stands for its initial weights.
  void restore(const Checkpoint* checkpoint);
  // The step of the newest checkpoint, or -1.
  int64_t saved_step() const { return saved_step_; }

  bool is_time_to_save() const;
  // Call between steps. If the step has been saved already, that checkpoint may want a newer `state`.
  bool is_due(const SaveOccasion& occasion, const std::function<RunState()>& state);
  // Starts a checkpoint.
  void save(RunState state, const Assessment& assessment, const SaveOccasion& occasion);
  // Call before the weights or the optimizer state change.
  void release_tensors();
  // Waits for the last checkpoint.
  void finish();
  // Whether a save has failed, which all ranks then know.
  bool has_failed() const { return writer_.has_failed(); }
  // After a failure: waits for what is under way, and looks at what has really been saved.
  void recover();
  // For a folder that is new and empty.
  void start_folder();

  // The newest checkpoint that has not passed `batch`, or none if the run must start again. Throws Error if
  // the one that is needed has been lost.
  std::optional<Checkpoint> find_rewind_point(int64_t batch, const GuardState& guards);
  void remove_later_checkpoints();
  // On rank 0, after finish().
  std::optional<int64_t> last_healthy_step();

  // How long training has stood still for checkpoints, not counting the last.
  double waited_seconds() const { return waited_seconds_; }

 private:
  bool is_routine(const SaveOccasion& occasion) const;
  bool needs_anchor(const SaveOccasion& occasion) const;
  Retention retention(const SaveOccasion& occasion) const;

  Communicator& communicator_;
  const RunConfig& config_;
  std::string arithmetic_;
  CheckpointContents contents_;  // The state is that of the newest checkpoint.
  Path folder_;
  CheckpointWriter writer_;
  SaveState state_;
  Stopwatch since_save_;
  int64_t saved_step_ = -1;
  double waited_seconds_ = 0;
  bool has_tidied_ = false;
};

}  // namespace gptsmith
