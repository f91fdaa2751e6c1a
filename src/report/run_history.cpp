#include "report/run_history.h"

namespace gptsmith {
namespace {

constexpr size_t kMostCurves = 192;
constexpr size_t kMostSamples = 8;
constexpr size_t kMostTextBytes = 4000;

void shorten(std::string& text) {
  if (text.size() <= kMostTextBytes) return;
  size_t end = kMostTextBytes;
  while ((text[end] & 0xC0) == 0x80) --end;  // Not inside a character.
  text.replace(end, std::string::npos, " [cut]");
}

}  // namespace

RunHistory::RunHistory(const Path& log_file) {
  read_log(log_file, [this](const LogLine& line) { add(line); });
}

void RunHistory::add(const LogLine& line) {
  summary_.add(line);
  if (const std::optional<double> seconds = line.figure("step_s")) {
    timed_tokens_ += *seconds * line.figure("tokens_per_s").value_or(0);
    ++timed_steps_;
  }
  if (!line.event.empty()) {
    if (events_.size() == kMostEvents) events_.pop_front();
    shorten(events_.emplace_back(line).message);
  }
  if (!line.samples.empty()) add_sampling(line);
  if (!line.expert_load.empty()) expert_load_ = line;
  for (const auto& [key, value] : line.figures) {
    if (!is_count_key(key) && (curves_.size() < kMostCurves || curves_.contains(key)))
      curves_[key].add(line.step, value);
    if (is_count_key(key) && (counts_.size() < kMostCurves || counts_.contains(key))) counts_[key] = value;
  }
}

// The last in the list is always the newest. It stays only if it falls on the stride.
void RunHistory::add_sampling(LogLine line) {
  if (samplings_seen_ > 0 && (samplings_seen_ - 1) % sampling_stride_ != 0) samplings_.pop_back();
  ++samplings_seen_;
  if (samplings_.size() == kMostSamplings) {
    for (size_t i = 1; i < kMostSamplings / 2; ++i) samplings_[i] = std::move(samplings_[2 * i]);
    samplings_.resize(kMostSamplings / 2);
    sampling_stride_ *= 2;
  }
  line.samples.resize(std::min(line.samples.size(), kMostSamples));
  for (std::string& sample : line.samples) shorten(sample);
  shorten(line.prompt);
  samplings_.push_back(std::move(line));
}

const Curve* RunHistory::curve(std::string_view name) const {
  const auto found = curves_.find(name);
  return found == curves_.end() || found->second.points().empty() ? nullptr : &found->second;
}

bool is_count_key(std::string_view key) {
  const bool names_a_source = key.find('/') != std::string_view::npos;
  return !names_a_source && (key.ends_with("_tokens") || key.ends_with("_items"));
}

}  // namespace gptsmith
