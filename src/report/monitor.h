// The views of a running run: TensorBoard's files and RUN/report.html. Both are made from the
// log's lines. One that cannot be written is a warning, and never ends the run.
#pragma once

#include <future>

#include "core/stopwatch.h"
#include "report/run_history.h"
#include "report/start_record.h"
#include "report/tensorboard.h"

namespace gptsmith {

struct MonitorOptions {
  Path run;
  StartRecord start;
};

class Monitor {
 public:
  explicit Monitor(MonitorOptions options) : options_(std::move(options)) {}
  ~Monitor();  // Brings the report up to date, also after a failure.
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  // Call first, and whenever the log has been taken back to `step`, which is -1 for before the start.
  void start_from(int64_t step);
  void add(const LogLine& line);

  // TensorBoard's records gather in memory for a moment. This writes them now.
  void flush_events();

  const RunHistory& history() const { return history_; }

 private:
  void refresh_report();

  MonitorOptions options_;
  RunHistory history_;
  std::optional<EventFile> events_;
  Stopwatch clock_;
  double next_flush_ = 0;
  double next_report_ = 3;
  std::future<double> report_;  // The seconds that it took.
  bool has_started_ = false;
};

}  // namespace gptsmith
