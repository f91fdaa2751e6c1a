// A whole training run: its parts, and the loop that they hang off.
#pragma once

#include <optional>

#include "memory/rehearsal.h"
#include "train/memory_gauge.h"
#include "train/metrics.h"
#include "train/previews.h"
#include "train/validation.h"

namespace gptsmith {

// All that is decided, and checked, before anything is allocated or written.
struct RunPlan {
  const TrainSettings& settings;  // With the defaults filled in.
  const Dataset& dataset;
  const Windows& windows;
  std::shared_ptr<const Tokenizer> tokenizer;  // Null if neither the data nor --from has one.
  const Validation& validation;
  const Previews& previews;
  StepShape shape;
  MemoryPlan memory;
};

struct RunOutcome {
  int64_t step = 0;
  std::optional<double> loss;
  std::optional<double> val_loss;
  double tokens_per_s = 0;  // Over this process's steps.
  Path checkpoint;
};

class Run {
 public:
  // Allocates all the memory that the run will ever use. The run folder must exist.
  Run(Backend& backend, const Cluster& cluster, const RunPlan& plan);

  // The caller gives them their first values.
  const Weights& weights() const { return trainer_.weights(); }

  RunOutcome train();

 private:
  void take_step();
  void validate();
  void save();

  Backend& backend_;
  Cluster cluster_;
  const RunPlan& plan_;
  Schedule schedule_;
  Trainer trainer_;
  WorkingMemory memory_;
  Metrics metrics_;
  RunOutcome outcome_;
  int64_t step_ = 0;
  int64_t steps_timed_ = 0;
  double seconds_timed_ = 0;
};

}  // namespace gptsmith
