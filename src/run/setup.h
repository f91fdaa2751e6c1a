#pragma once

#include "run/hooks.h"
#include "run/run_plan.h"
#include "run/start.h"

namespace gptsmith {

// All of a run that is read, decided and checked before anything is allocated or written. Every refusal is
// an InputError of the constructor.
struct RunSetup {
  // It opens the runtime's device. The runtime must outlive it.
  RunSetup(const RunRequest& request, Runtime& on);
  RunSetup(const RunSetup&) = delete;
  RunSetup& operator=(const RunSetup&) = delete;

  Runtime& runtime;
  RunStart start;
  Mixture data;
  std::shared_ptr<const Tokenizer> tokenizer;  // Null if neither the data nor the pretrained model has one.
  // The models that stay frozen. The run reads their weights once, as it begins.
  std::optional<ModelFiles> base;  // Under LoRA.
  BaseModel base_record;
  std::optional<ModelFiles> teacher;
  std::string teacher_identity;
  RunPlan plan;
  MixedWindows windows;
  std::vector<std::unique_ptr<Hook>> hooks;

 private:
  RunPlan make_plan();
  void open_frozen_models(const std::optional<ModelFiles>& from);
};

}  // namespace gptsmith
