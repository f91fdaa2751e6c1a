// Scoring a stored model on a task, from the settings to the figures.
#pragma once

#include "eval/task_settings.h"
#include "runtime/device_settings.h"

namespace gptsmith {

struct EvalSettings {
  std::string model;
  TaskSettings task;
  std::optional<int64_t> context;
  std::optional<int64_t> batch_tokens;
  std::optional<std::string> reference;
  std::optional<double> dpo_beta;
  std::optional<std::string> details;
  DeviceSettings device;

  void declare(SettingTable& table);
};

struct Evaluation {
  Report report;
  std::string procedure;
  Precision precision = Precision::automatic;
  double seconds = 0;  // Of scoring alone.
};

Evaluation evaluate(EvalSettings settings);

}  // namespace gptsmith
