// The views of a running run: the dashboard, TensorBoard's files and RUN/report.html. All are made from the
// log's lines. One that cannot be written is a warning, and never ends the run.
#pragma once

#include <future>

#include "core/stopwatch.h"
#include "report/dashboard.h"
#include "report/start_record.h"
#include "report/tensorboard.h"

namespace gptsmith {

struct MonitorOptions {
  Path run;
  StartRecord start;
  DashboardFacts facts;
};

class Monitor {
 public:
  explicit Monitor(MonitorOptions options) : options_(std::move(options)) {}
  ~Monitor();  // Erases the dashboard, and brings the report up to date, also after a failure.
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  // Call first, and whenever the log has been taken back to `step`, which is -1 for before the start.
  void start_from(int64_t step);
  void add(const LogLine& line);

  // A message has taken the dashboard's place, so the next line must draw it again.
  void note_message() { next_drawing_ = 0; }
  // A checkpoint has begun, with a message. The steps up to it will not be logged again.
  void note_save();

  const RunHistory& history() const { return history_; }
  bool shows_dashboard() const { return shows_dashboard_; }

 private:
  void flush_events();
  void draw_dashboard(const LogLine& line);
  void refresh_report();

  MonitorOptions options_;
  RunHistory history_;
  std::optional<EventFile> events_;
  bool shows_dashboard_ = false;
  Stopwatch clock_;
  std::optional<int64_t> first_step_;  // Of the stretch that gives the pace.
  double first_step_seconds_ = 0;
  double next_drawing_ = 0;
  double next_flush_ = 0;
  double next_report_ = 10;
  std::future<double> report_;  // The seconds that it took.
  bool has_started_ = false;
};

}  // namespace gptsmith
