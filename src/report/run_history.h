// What is shown of a run's log. Its size is bounded, however long the log.
#pragma once

#include <deque>
#include <map>

#include "checkpoint/run_log.h"
#include "report/curve.h"

namespace gptsmith {

class RunHistory {
 public:
  static constexpr size_t kMostEvents = 200;
  static constexpr size_t kMostSamplings = 24;

  RunHistory() = default;
  explicit RunHistory(const Path& log_file);

  void add(const LogLine& line);

  const LogSummary& summary() const { return summary_; }
  double tokens_per_s() const { return timed_tokens_ / std::max(summary_.step_seconds, 1e-9); }
  // A branch's log lacks the steps that it inherited, which are taken to be as large as its own.
  double tokens_per_step() const { return timed_tokens_ / std::max(timed_steps_, 1.0); }
  // By the log's keys, such as loss and hellaswag_acc_norm.
  const std::map<std::string, Curve, std::less<>>& curves() const { return curves_; }
  // Null if the log has no such figure.
  const Curve* curve(std::string_view name) const;
  // The latest value of a key such as hellaswag_items, or 0.
  double count(const std::string& key) const { return counts_.contains(key) ? counts_.at(key) : 0; }
  // The latest ones.
  const std::deque<LogLine>& events() const { return events_; }
  // Evenly spaced ones, and the last. Long samples are cut.
  const std::vector<LogLine>& samplings() const { return samplings_; }
  const LogLine& latest_expert_load() const { return expert_load_; }

 private:
  void add_sampling(LogLine line);

  LogSummary summary_;
  double timed_tokens_ = 0;
  double timed_steps_ = 0;
  std::map<std::string, Curve, std::less<>> curves_;
  std::map<std::string, double> counts_;
  std::deque<LogLine> events_;
  std::vector<LogLine> samplings_;
  LogLine expert_load_;
  int64_t samplings_seen_ = 0;
  int64_t sampling_stride_ = 1;
};

// Whether a key of the log only says how much was scored, as val_tokens does.
bool is_count_key(std::string_view key);

}  // namespace gptsmith
