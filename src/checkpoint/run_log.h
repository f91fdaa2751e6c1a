// Reading back a run's metrics.jsonl.
//
// A line with an "event" key tells what befell the run, and stays for good. Any other line measures the
// model's history, and goes when a resume or a rewind takes that history back.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace gptsmith {

// For each layer, each expert's share of the tokens' choices.
using ExpertLoad = std::vector<std::vector<double>>;

struct LogLine {
  int64_t step = 0;
  std::string event;
  std::string message;
  double run_seconds = 0;
  std::vector<std::pair<std::string, double>> figures;  // All other numbers.
  std::string prompt;
  std::vector<std::string> samples;
  ExpertLoad expert_load;

  std::optional<double> figure(std::string_view name) const;
};

constexpr int64_t kMaxLogLineBytes = 16 * kMiB;

// Empty for a line that is not one of ours, or is longer than that.
std::optional<LogLine> parse_log_line(std::string_view text);

struct LogSummary {
  int64_t last_step = 0;
  std::optional<int64_t> validation_step;  // Of the last one.
  double step_seconds = 0;                 // In the steps that count.
  double run_seconds = 0;                  // Running, over all restarts, with the work that was lost.
  std::map<std::string, int64_t> events;

  void add(const LogLine& line);
  double goodput() const { return run_seconds > 0 ? std::min(1.0, step_seconds / run_seconds) : 0; }
  std::string describe_events() const;  // Such as "resume x2, skip x1".
};

// A missing file is an empty log. Both throw InputError at a line that is too long.
void read_log(const Path& path, const std::function<void(const LogLine&)>& visit);
LogSummary summarize_log(const Path& path);

// Where a log is taken back to.
struct LogCut {
  int64_t step = -1;
  bool keeps_hooks = true;  // Otherwise, of that step's measurements only its own line stays.
};

// Drops the measurements past the cut, and lines that a crash damaged. Summarizes the log as it was.
LogSummary truncate_log_after(const Path& path, const LogCut& cut);

}  // namespace gptsmith
