// Everything that the user can say about a run. resolve() fills in what is left out.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/mixture.h"
#include "formats/lora_settings.h"
#include "formats/model_settings.h"
#include "plan/budget.h"
#include "runtime/device_settings.h"
#include "train/schedule.h"

namespace gptsmith {

enum class ForwardPrecision : uint8_t { int16, int8 };

// What one step is. A benchmark needs no more.
struct StepSettings {
  ModelSettings model;
  LoraSettings lora;
  std::optional<int64_t> batch_tokens;
  std::optional<int64_t> lanes;
  std::optional<int64_t> ranks;
  double collective_timeout = 1800;
  int64_t seed = 1337;
  std::optional<Algorithm> algorithm;  // It takes the place of update.algorithm.
  UpdateSettings update;
  MemorySettings memory;
  DeviceSettings device{.trains = true};
  std::optional<ForwardPrecision> forward;  // Where the precision is int8.

  void declare(SettingTable& table);
};

// What is learnt, where that is not the next token.
struct ObjectiveSettings {
  std::optional<std::string> teacher;
  std::optional<double> dpo_beta;  // Once settled, it is set just where the data is of preferences.
  std::optional<std::string> reference;

  void declare(SettingTable& table);
};

constexpr int64_t kMostSteps = 1'000'000'000;

struct LengthSettings {
  std::optional<int64_t> steps;
  std::optional<double> epochs;
  std::optional<int64_t> tokens;
  std::optional<double> seconds;
  std::optional<int64_t> stop_at;

  void declare(SettingTable& table);
};

struct RateSettings {
  Schedule::Kind schedule = Schedule::Kind::cosine;
  std::optional<double> peak;
  std::optional<double> floor;
  std::optional<int64_t> warmup;
  std::optional<int64_t> decay_steps;

  void declare(SettingTable& table);
};

struct WatchSettings {
  std::optional<int64_t> log_every;
  std::optional<int64_t> eval_every;
  std::optional<int64_t> eval_tokens;
  std::vector<std::string> eval_tasks;
  std::optional<int64_t> eval_task_every;
  std::optional<int64_t> eval_task_limit;
  std::optional<std::string> eval_task_template;
  std::optional<int64_t> sample_every;
  std::string sample_prompt;
  int64_t sample_tokens = 64;
  int64_t samples = 1;

  void declare(SettingTable& table);
};

// docs/checkpoints.md explains these two.
struct SaveSettings {
  int64_t every = 0;
  double interval_seconds = 600;
  int64_t keep = 3;
  int64_t milestone_every = 0;
  bool log_milestones = false;
  bool milestone_weights_only = false;

  void declare(SettingTable& table);
  bool is_milestone(int64_t step) const;
};

struct GuardSettings {
  double spike_z = 6;
  int64_t spike_window = 100;
  int64_t rewind_after = 5;
  int64_t rewind_steps = 50;
  int64_t max_rewinds = 3;
  int64_t replay_every = 0;
  int64_t patience = 0;

  void declare(SettingTable& table);
};

// How this start of the run begins. These are not stored.
struct StartSettings {
  bool resume = false;
  std::vector<std::string> allowed_changes;
  std::optional<int64_t> back_to;
  std::optional<std::string> branch;

  void declare(SettingTable& table);
};

struct RunRequest {
  std::optional<std::string> data;
  std::vector<std::string> mix;  // In place of `data`.
  std::optional<std::string> out;
  enum class Shuffle : uint8_t { full, none } shuffle = Shuffle::full;
  LengthSettings length;
  RateSettings rate;
  StepSettings step;
  ObjectiveSettings objective;
  WatchSettings watch;
  SaveSettings saving;
  GuardSettings guards;
  StartSettings start;
  GivenSettings given;  // A stored run supplies the others.

  // All but `start`.
  void declare(SettingTable& table);

  // Of `data` or `mix`. Empty if there is neither. Throws InputError.
  std::vector<DataSource> sources() const;

  // Only for a request that leaves nothing out, such as a stored one.
  Schedule schedule() const;
  WindowOptions window_options() const;
};

}  // namespace gptsmith
