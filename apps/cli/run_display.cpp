#include "cli/run_display.h"

#include <cmath>

#include "cli/terminal.h"
#include "commands/summary.h"
#include "core/events.h"

namespace gptsmith {

RunDisplay::RunDisplay(DashboardFacts facts, std::optional<int64_t> print_every)
    : facts_(facts), print_every_(print_every), shows_dashboard_(is_live_terminal()) {}

RunDisplay::~RunDisplay() {
  if (shows_dashboard_) show_status({});
}

bool RunDisplay::prints(int64_t step) const {
  if (print_every_ == 0) return false;
  if (step == 1 || step == facts_.steps) return true;
  if (print_every_) return step % *print_every_ == 0;
  return !shows_dashboard_ || since_printing_.seconds() >= 3;
}

void RunDisplay::on_step(const StepReport& report) {
  if (!prints(report.step)) return;
  notice("{}", describe_step(report, facts_.steps));
  since_printing_ = {};
  next_drawing_ = 0;  // The line has taken the dashboard's place.
}

// The pace includes validation and saving, so the time left does too. The first step is often slow.
void RunDisplay::on_log(const LogLine& line, const RunHistory& history) {
  if (!shows_dashboard_) return;
  const std::optional<double> step_seconds = line.figure("step_s");
  const double now = clock_.seconds();
  if (step_seconds && !first_step_) {
    first_step_ = line.step;
    first_step_seconds_ = now;
  }
  if (!first_step_ || (step_seconds && now < next_drawing_)) return;
  next_drawing_ = now + 0.1;
  const auto steps = static_cast<double>(history.summary().last_step - *first_step_);
  const double pace = steps > 0 ? (now - first_step_seconds_) / steps : history.curve("step_s")->last();
  show_status(dashboard_lines(facts_, history, pace, terminal_columns()));
}

}  // namespace gptsmith
