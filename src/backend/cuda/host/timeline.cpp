#include "backend/cuda/host/timeline.h"

#include <fmt/format.h>

#include <algorithm>

namespace gptsmith::cuda {

void Timeline::time(std::string label, double flops, const std::function<void()>& queue_work) {
  if (pending_ == intervals_.size()) intervals_.emplace_back();
  Interval& interval = intervals_[pending_];
  interval.start.record(stream_);
  queue_work();
  interval.end.record(stream_);
  interval.entry = &entries_[std::move(label)];
  interval.entry->flops = flops;
  ++pending_;
}

void Timeline::collect() {
  for (const Interval& interval : std::span(intervals_).first(pending_)) {
    interval.entry->seconds.push_back(interval.end.seconds_since(interval.start));
  }
  pending_ = 0;
}

std::string Timeline::table() const {
  std::multimap<double, std::string, std::greater<>> lines;
  double total = 0;
  for (auto [label, entry] : entries_) {
    if (entry.seconds.empty()) continue;
    std::ranges::sort(entry.seconds);
    const double median = entry.seconds[entry.seconds.size() / 2];
    const double seconds = median * static_cast<double>(entry.seconds.size());
    const std::string rate = entry.flops > 0 ? fmt::format("{:.0f}", entry.flops / median / 1e12) : "";
    lines.emplace(seconds,
                  fmt::format("{:>6} {:>9.3f} {:>8}  {}", entry.seconds.size(), 1e3 * median, rate, label));
    total += seconds;
  }
  std::string table = " share  calls   ms each  TFLOP/s  kernel";
  for (const auto& [seconds, line] : lines)
    table += fmt::format("\n{:5.1f}% {}", 100 * seconds / total, line);
  return table;
}

}  // namespace gptsmith::cuda
