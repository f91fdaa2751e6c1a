// What passes between a run and whoever started it.
#pragma once

#include <atomic>

#include "core/error.h"
#include "report/run_history.h"
#include "train/trainer.h"

namespace gptsmith {

struct StepReport {
  int64_t step = 0;  // Updates done so far.
  StepStats stats;
  double rate = 0;
  double seconds = 0;
  double tokens_per_s = 0;
};

// What a client needs to show a run as it goes. Only the first rank's is called. This base does nothing.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  // Before the step is logged.
  virtual void on_step(const StepReport& /*report*/) {}
  // `history` already includes the line.
  virtual void on_log(const LogLine& /*line*/, const RunHistory& /*history*/) {}
  virtual void on_save(const RunHistory& /*history*/) {}
  // The run has started, or has gone back to an earlier step.
  virtual void on_start() {}
};

// Thrown on every rank, if a run is asked to stop before there is a step to save.
class StoppedBeforeStart : public Error {
 public:
  explicit StoppedBeforeStart(int why)
      : Error("stopped while scoring the reference. [[resume]] goes on from there"), reason(why) {}

  int reason;
};

// What a client asks of a running run, from any thread or from a signal handler. The run looks between steps,
// and a request to one rank reaches all.
class Interrupts {
 public:
  static constexpr int kMostReasons = 32;

  // Save and stop. `reason`, from 1 to below kMostReasons, is usually a signal's number. False if an earlier
  // request stands.
  bool request_stop(int reason) {
    int none = 0;
    return stop_.compare_exchange_strong(none, reason);
  }
  // Save and go on.
  void request_save() { save_ = true; }

  int stop_reason() const { return stop_; }  // Or 0.
  bool take_save_request() { return save_.exchange(false); }

 private:
  std::atomic<int> stop_ = 0;
  std::atomic<bool> save_ = false;
};

// The observer and the interrupts must outlive the run.
struct RunClient {
  RunObserver& observer;
  Interrupts& interrupts;
  std::vector<std::string> command;  // How the run was asked for, for its record.
};

}  // namespace gptsmith
