// The one path from a request to a plan, for training, planning and benchmarks:
//
//   environment = {input_facts(...), open_machine(...) or imagine_machine(...)}
//   config      = resolve(request, environment)
//   plan        = plan_run(config, environment.machine)
#pragma once

#include "plan/plan_report.h"
#include "run/eval_tasks.h"
#include "runtime/runtime.h"

namespace gptsmith {

// `data` may be null, and must outlive the result.
InputFacts input_facts(const Mixture* data, const std::optional<ModelFacts>& pretrained);

// Opens the runtime's device. All ranks get the least threads and memory that any has, so all choose alike.
MachineFacts open_machine(Runtime& runtime, const StepSettings& settings);
// Without opening a device. It may be for another machine, so a budget stands even if this one has less.
MachineFacts imagine_machine(const StepSettings& settings);

struct RunPlan {
  RunConfig config;
  MachineFacts machine;
  Footprint side_work;  // Of the hooks.
  MemoryPlan memory;
  std::vector<NamedTask> tasks;  // Their memory is part of the plan's overhead.
  std::string shortage;          // Empty if the plan fits the budget.

  // Throws InputError, saying what would fit.
  void require_fit() const;
  // The settled request, with the layout.
  RunRequest stored_request() const;
  PlanReport report() const;
};

// Without the tokenizer, a sample's prompt is taken to be as long as it could be.
RunPlan plan_run(RunConfig config, const MachineFacts& machine, const Tokenizer* tokenizer = nullptr);

// The same, with the evaluation tasks read and counted. They may take `loading.most_bytes`, or if that is 0,
// what the leanest layout leaves of the budget.
RunPlan plan_run_with_tasks(RunConfig config, MachineFacts machine, TaskLoading loading,
                            Communicator& communicator);

// Warns of the settings that the user chose in `request` and that do nothing in the run that came of it.
void warn_of_idle_settings(const RunRequest& request, const Environment& environment,
                           const RunConfig& config);

// Plans a run, or what is stored of it in `out`, with no device and perhaps no data. `vocab` replaces the
// data's.
struct Preview {
  RunPlan plan;
  bool knows_length = false;
  std::vector<std::string> sources;  // A line for each of a mixture's.
};
Preview preview_run(RunRequest request, std::optional<int64_t> vocab);

// Throws InputError unless all ranks have the same settings, `data_identity` and kernels.
void check_agreement(Runtime& runtime, const RunPlan& plan, const std::string& data_identity);

}  // namespace gptsmith
