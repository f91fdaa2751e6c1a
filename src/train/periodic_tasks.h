// Evaluation tasks that run between steps. They only read the weights, so they change no bit of the run.
#pragma once

#include <memory>

#include "eval/scorer.h"
#include "eval/task_settings.h"
#include "train/metrics.h"
#include "train/settings.h"

namespace gptsmith {

class PeriodicTasks {
 public:
  // Reads every task's items now, so that a bad one is refused before the run starts.
  PeriodicTasks(const WatchSettings& settings, const TaskModel& model, const ScorerOptions& scoring);

  bool is_due(int64_t step, bool is_last) const { return every_ > 0 && (is_last || step % every_ == 0); }
  // The ranks share the work. Each figure is recorded as NAME_FIGURE, such as hellaswag_acc_norm.
  void run(int64_t step, const Gpt2& model, Communicator& communicator, Metrics& metrics) const;

 private:
  struct NamedTask {
    std::string name;
    std::unique_ptr<Task> task;
  };

  int64_t every_;
  ScorerOptions scoring_;
  std::vector<NamedTask> tasks_;
};

}  // namespace gptsmith
