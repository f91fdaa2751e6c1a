// A run's record: one JSON object an event in metrics.jsonl, and a line for the user.
#pragma once

#include <optional>
#include <span>

#include "checkpoint/run_log.h"
#include "core/stopwatch.h"
#include "infer/generate.h"
#include "io/file.h"
#include "io/json.h"
#include "train/trainer.h"

namespace gptsmith {

struct StepReport {
  int64_t step = 0;  // Updates done so far.
  StepGradient gradient;
  double rate = 0;
  double seconds = 0;
  double tokens_per_s = 0;
};

class Metrics {
 public:
  // Records nothing. It serves every rank but the first.
  Metrics() = default;
  // Appends to the file, and prints every `print_every`th of the run's `steps`.
  Metrics(const Path& file, int64_t steps, int64_t print_every);

  void step(const StepReport& report);
  void validation(int64_t step, double loss, int64_t tokens);
  void samples(int64_t step, std::string_view prompt, std::span<const Sample> samples);
  void average_validation(int64_t step, double loss);
  // What befalls the run: an event in its ordinary course, and an intervention where something has gone
  // wrong.
  void event(int64_t step, std::string_view kind, std::string_view message);
  void intervention(int64_t step, std::string_view kind, std::string_view message);
  // `fields` is an object. "step" and "run_s", the seconds run over all restarts, are added to it.
  void record(int64_t step, Json fields);

  // Forgets the measurements after `step`, and carries on the clock of earlier calls. Call it first.
  void take_back(int64_t step);
  LogSummary summary() const;

 private:
  std::optional<File> file_;
  int64_t steps_ = 0;
  int64_t print_every_ = 0;
  Stopwatch clock_;
  std::optional<double> earlier_seconds_;
};

}  // namespace gptsmith
