// A run's record: one JSON object an event in metrics.jsonl, and a line for the user.
#pragma once

#include <optional>
#include <span>

#include "core/stopwatch.h"
#include "infer/generate.h"
#include "io/file.h"
#include "io/json.h"
#include "report/monitor.h"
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
  // Appends to the run's log and feeds its monitor. By default it prints every step, or beside the dashboard
  // one every few seconds.
  Metrics(const MonitorOptions& monitor, std::optional<int64_t> print_every);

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

  void note_save() {
    if (monitor_) monitor_->note_save();
  }

  // Forgets the measurements after `step`, and carries on the clock of earlier calls. Call it first.
  void take_back(int64_t step);
  LogSummary summary() const;

 private:
  bool prints(int64_t step) const;

  std::optional<File> file_;
  std::unique_ptr<Monitor> monitor_;
  int64_t steps_ = 0;
  std::optional<int64_t> print_every_;
  Stopwatch since_printing_;
  Stopwatch clock_;
  std::optional<double> earlier_seconds_;
};

}  // namespace gptsmith
