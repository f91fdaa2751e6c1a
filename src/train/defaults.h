// Filling in what the user left unsaid, to suit the data and the machine. Nothing here is timed, so the same
// call on the same machine always gives the same run. docs/training.md states the rules.
#pragma once

#include "data/windows.h"
#include "train/settings.h"
#include "train/trainer.h"

namespace gptsmith {

struct DataFacts {
  int64_t vocab = 50257;
  std::optional<int64_t> train_tokens;  // Unknown to plan and bench.
  bool is_chat = false;
};

DataFacts facts_of(const Dataset& dataset, const ModelSettings& model,
                   const std::optional<ModelConfig>& from);

struct Circumstances {
  DataFacts data;
  std::optional<ModelConfig> from;  // The shape of the model that --from names.
  Traits traits;
  int ranks = 1;
  int threads = 1;  // Of each rank.
};

// Each writes its choices into the settings, which then describe the same run on any machine, and throws
// InputError for settings that contradict each other or the data.
StepShape resolve_step(StepSettings& settings, const Circumstances& circumstances);
StepShape resolve_run(TrainSettings& settings, const Circumstances& circumstances);

}  // namespace gptsmith
