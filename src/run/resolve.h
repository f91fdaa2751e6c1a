// From a request to a config: filling in what the user left unsaid, to suit the data and the machine. Nothing
// here is timed or read, so the same call on the same machine always gives the same run. docs/training.md
// states the rules.
#pragma once

#include <functional>

#include "formats/sizes.h"
#include "run/request.h"

namespace gptsmith {

// What is known of the data, and of the model to start from.
struct InputFacts {
  int64_t vocab = default_size().vocab;
  std::optional<int64_t> train_tokens;  // Unknown where there is no data.
  bool has_validation = true;
  bool has_chat = false;
  bool is_all_chat = false;
  bool has_pairs = false;
  std::optional<ModelFacts> pretrained;
  std::optional<ModelFacts> teacher;
  // Optional. The tokens in an epoch's windows, which differ from the data's where conversations are packed.
  std::function<int64_t(int64_t context)> epoch_tokens;
};

// And of where the run computes.
struct MachineFacts {
  Traits traits;
  // On a CPU: as they would be with a thread for each of the host's processors.
  std::optional<Traits> usual_traits;
  Precision precision = Precision::automatic;  // The device's, if one is open.
  int ranks = 1;
  int threads = 1;               // Of each rank.
  std::optional<Budget> budget;  // Unknown for a GPU that is not at hand.
};

struct Environment {
  InputFacts inputs;
  MachineFacts machine;
};

// An interval of 0 steps is never.
struct WatchConfig {
  int64_t eval_every = 0;
  int64_t eval_tokens = 0;
  std::vector<std::string> tasks;
  int64_t task_every = 0;
  int64_t task_limit = 0;  // 0 for none.
  int64_t sample_every = 0;
  std::string sample_prompt;
  int64_t sample_tokens = 0;
  int64_t samples = 0;
  bool samples_reply = false;  // The data is conversations.
};

// A run with every choice made, but for its layout in memory, which is the planner's.
struct RunConfig {
  std::string out;
  std::string from;  // Empty for a new model.
  StepConfig step;
  Schedule schedule;
  int64_t last_step = 0;  // Of this start.
  WindowOptions windows;
  WatchConfig watch;
  SaveSettings saving;
  GuardSettings guards;
  LayoutRequest layout;
  // The request that gives this config on any machine. It is what a run stores, and compares on resuming.
  RunRequest settled;
};

double default_peak_rate(const StepConfig& step, bool is_pretrained);

// Throws InputError for settings that contradict each other or the data.
RunConfig resolve(RunRequest request, const Environment& environment);

}  // namespace gptsmith
