// A run's record: one JSON object an event in metrics.jsonl, and a message for the user.
#pragma once

#include <optional>
#include <span>

#include "checkpoint/log_writer.h"
#include "core/stopwatch.h"
#include "eval/task.h"
#include "infer/generate.h"
#include "io/json.h"
#include "report/monitor.h"
#include "run/client.h"
#include "run/resolve.h"

namespace gptsmith {

// A figure for each source of a mixture, by name. It is logged as FIGURE/NAME.
using BySource = std::vector<std::pair<std::string, double>>;

struct ValidationLoss {
  double loss = 0;
  int64_t tokens = 0;
  std::optional<double> bits_per_byte;
  BySource by_source;
  std::vector<std::pair<std::string, double>> figures;  // Others. Each is logged as val_NAME.
};

class Metrics {
 public:
  // Records nothing. It serves every rank but the first.
  Metrics() = default;
  // Appends to the run's log and feeds its monitor.
  Metrics(const MonitorOptions& monitor, RunObserver& observer);

  void step(const StepReport& report, const BySource& epochs, const RunConfig& config);
  void validation(int64_t step, const ValidationLoss& result);
  void samples(int64_t step, std::string_view prompt, std::span<const Sample> samples);
  void task(int64_t step, const std::string& name, const Report& report);
  void average_validation(int64_t step, double loss);
  // What befalls the run: an event in its ordinary course, and an intervention where something has gone
  // wrong.
  void event(int64_t step, std::string_view kind, std::string_view message);
  void intervention(int64_t step, std::string_view kind, std::string_view message);
  // The record alone, for one that the user hears of as an error.
  void record_event(int64_t step, std::string_view kind, std::string_view message);
  void note_save();

  // Forgets the measurements past the cut, and carries on the clock of earlier calls. Call it first.
  void take_back(const LogCut& cut);
  LogSummary summary() const;

 private:
  void watch_for_collapse(const StepReport& report, const ExpertLoad& load);
  // `fields` is an object. "step" and "run_s", the seconds run over all restarts, are added to it.
  void record(int64_t step, Json fields);

  std::optional<LogWriter> log_;
  std::unique_ptr<Monitor> monitor_;
  RunObserver* observer_ = nullptr;
  Stopwatch clock_;
  std::optional<double> earlier_seconds_;
  int64_t collapsed_steps_ = 0;  // In a row.
};

}  // namespace gptsmith
