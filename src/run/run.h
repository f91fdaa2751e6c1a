// A training run: its parts, and the loop that they hang off.
#pragma once

#include "ops/deferred_failure.h"
#include "run/checkpointer.h"
#include "run/client.h"
#include "run/data_cursor.h"
#include "run/guards.h"
#include "run/health.h"
#include "run/named_messages.h"
#include "run/reference_losses.h"
#include "run/setup.h"

namespace gptsmith {

struct RunOutcome {
  int64_t step = 0;
  std::optional<double> loss;
  std::optional<double> val_loss;
  double tokens_per_s = 0;  // Over this start's steps.
  double save_wait_seconds = 0;
  double check_seconds = 0;  // In the guards and the health checks.
  Path checkpoint;
  Health health = Health::unknown;  // Of that checkpoint.
  int stop_reason = 0;              // From Interrupts, if they stopped the run.
  bool stopped_early = false;
  bool start_is_best = false;  // No validation has beaten that of step 0.
  LogSummary log;              // On rank 0.
};

// Every rank makes the same calls in the same order.
//
// A failure that leaves the weights sound is thrown after a save. A run that has diverged throws Error, which
// says how to go back. After either it can do no more.
class Run {
 public:
  // Opens the run's folder, allocates all the memory that the run will ever use, and gives the weights their
  // first values. The setup must outlive it.
  Run(RunSetup& setup, const RunClient& client);
  ~Run();
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  // Takes one step, with the checkpoint that is due before it and the hooks that are due after it. Gives
  // nothing once the run is over or has been asked to stop.
  std::optional<StepReport> step();
  // Saves the run as it stands, and waits until that is durable.
  RunOutcome finish();

  RunOutcome train() {
    while (step()) {
    }
    return finish();
  }

 private:
  // The loop, in run.cpp.
  std::optional<StepReport> take_step();
  StepStats compute();
  ProbeLoss probe(const FittedBatch& fitted);
  Evidence evidence_on(const StepStats& stats);
  WindowReader reader_of(int64_t batch);
  StepReport update(const StepStats& stats, HealthState health, const Stopwatch& clock);
  void run_hooks();
  bool is_due(const Hook& hook) const { return hook.is_due(step_, step_ == config_.schedule.steps); }
  bool has_due_hook() const;
  void rewind();
  void poll_requests();
  SaveOccasion occasion(bool is_last) const;
  void save_if_due(bool is_last);
  bool is_out_of_patience() const;
  bool is_over() const { return step_ >= config_.last_step || is_out_of_patience() || stop_reason_ != 0; }

  // How it begins, in run_restore.cpp.
  RunState state() const;
  TrainingTensors tensors();
  void restore(const std::optional<Checkpoint>& checkpoint, const std::vector<BatchRange>* cuts = nullptr);
  void initialize();
  void note_start();

  // How it ends, in run_ending.cpp.
  RunOutcome conclude();
  [[noreturn]] void end_as_diverged(const std::string& finding);
  [[noreturn]] void end_as_hopeless();
  std::string describe_rise() const;
  std::string way_back();
  void require_folder();
  std::string save_after_failure();
  void try_to_save();
  void save_as_it_stands();
  void move_to_new_folder();
  template <typename Work>
  auto saving_on_failure(const Work& work);

  RunSetup& setup_;
  const RunConfig& config_;
  Backend& backend_;
  Cluster cluster_;
  Interrupts& interrupts_;
  HeldFolder& folder_;
  NamedMessages named_;
  Metrics metrics_;
  ReferenceLosses reference_;  // Before the trainer, so that its model has gone by then.
  Trainer trainer_;
  WorkingMemory memory_;
  DataCursor cursor_;
  Guards guards_;
  HealthCheck health_;
  BestLoss best_loss_;
  Checkpointer checkpointer_;  // After the trainer, whose tensors it may still be writing when it goes.
  DeferredFailure failure_;
  int64_t step_ = 0;
  std::optional<double> loss_;
  bool owes_hooks_ = false;
  bool is_between_steps_ = true;  // So that the weights and the state belong together.
  bool is_save_requested_ = false;
  int stop_reason_ = 0;
  int64_t steps_timed_ = 0;
  double seconds_timed_ = 0;
  double check_seconds_ = 0;
};

}  // namespace gptsmith
