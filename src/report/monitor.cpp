#include "report/monitor.h"

#include "checkpoint/run_folder.h"
#include "core/events.h"
#include "io/files.h"
#include "report/page.h"

namespace gptsmith {
namespace {

bool succeeds(std::string_view what, const std::function<void()>& write) {
  try {
    write();
    return true;
  } catch (const std::exception& error) {
    warn("going on without {}: {}", what, error.what());
    return false;
  }
}

double write_report(const Path& run, const RunHistory& history, bool is_live) {
  const Stopwatch clock;
  succeeds("a fresh report",
           [&] { write_file(run / kReportFile, report_page({RunView(run, history)}, is_live)); });
  return clock.seconds();
}

}  // namespace

Monitor::~Monitor() {
  flush_events();
  if (report_.valid()) report_.wait();
  if (has_started_) write_report(options_.run, history_, false);
}

void Monitor::start_from(int64_t step) {
  history_ = {};
  succeeds("the earlier steps in the report", [&] { history_ = RunHistory(options_.run / kMetricsFile); });
  if (!std::exchange(has_started_, true)) {
    options_.start.step = std::max<int64_t>(step, 0);
    succeeds("a record of this start", [&] { append_start_record(options_.run, options_.start); });
    succeeds("TensorBoard's files", [&] { events_.emplace(options_.run / "tensorboard"); });
  }
  if (events_) events_->truncate_after(step);
}

void Monitor::add(const LogLine& line) {
  history_.add(line);
  if (events_) events_->add(line);
  if (clock_.seconds() >= next_flush_) flush_events();
  if (clock_.seconds() >= next_report_) refresh_report();
}

void Monitor::flush_events() {
  next_flush_ = clock_.seconds() + 2;
  if (events_ && !succeeds("TensorBoard's files", [&] { events_->flush(); })) events_.reset();
}

// On another thread, because the disk may be busy with a checkpoint, and for at most a 500th of the time.
void Monitor::refresh_report() {
  if (report_.valid() && report_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  const double last_cost = report_.valid() ? report_.get() : 0;
  next_report_ = clock_.seconds() + std::clamp(500 * last_cost, 10.0, 600.0);
  succeeds("a fresh report", [&] {
    report_ = std::async(std::launch::async, with_current_sink(write_report), options_.run, history_, true);
  });
}

}  // namespace gptsmith
