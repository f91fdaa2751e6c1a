#include "checkpoint/run_log.h"

#include <simdjson.h>

#include <algorithm>

#include "core/error.h"
#include "io/files.h"

namespace gptsmith {
namespace {

// Calls visit(text, parsed) for each line that has its newline.
template <typename Visit>
void scan_log(const Path& path, const Visit& visit) {
  read_lines(path, kMaxLogLineBytes, [&](const std::string& text) { visit(text, parse_log_line(text)); });
}

ExpertLoad expert_load_in(const simdjson::dom::array& layers) {
  ExpertLoad load;
  for (const simdjson::dom::element layer : layers) {
    if (!layer.is_array()) return {};
    load.emplace_back();
    for (const simdjson::dom::element share : simdjson::dom::array(layer))
      load.back().push_back(share.is_number() ? share.get_double().value_unsafe() : 0);
  }
  return load;
}

}  // namespace

std::optional<double> LogLine::figure(std::string_view name) const {
  for (const auto& [key, value] : figures) {
    if (key == name) return value;
  }
  return std::nullopt;
}

std::optional<LogLine> parse_log_line(std::string_view text) {
  thread_local simdjson::dom::parser parser;  // Only for its buffers.
  simdjson::dom::object object;
  LogLine line;
  if (std::ssize(text) > kMaxLogLineBytes ||
      parser.parse(text.data(), text.size()).get(object) != simdjson::SUCCESS ||
      object["step"].get(line.step) != simdjson::SUCCESS) {
    return std::nullopt;
  }
  for (const auto [key, value] : object) {
    if (value.is_number() && key != "step") {
      (key == "run_s" ? line.run_seconds : line.figures.emplace_back(key, 0).second) =
          value.get_double().value_unsafe();
    } else if (value.is_string()) {
      if (key == "event") line.event = std::string_view(value);
      if (key == "message") line.message = std::string_view(value);
      if (key == "prompt") line.prompt = std::string_view(value);
    } else if (key == "expert_load" && value.is_array()) {
      line.expert_load = expert_load_in(value);
    } else if (key == "samples" && value.is_array()) {
      for (const simdjson::dom::element sample : simdjson::dom::array(value)) {
        if (sample.is_string()) line.samples.emplace_back(std::string_view(sample));
      }
    }
  }
  return line;
}

void LogSummary::add(const LogLine& line) {
  if (line.event.empty()) {
    last_step = std::max(last_step, line.step);
  } else {
    ++events[line.event];
  }
  if (line.figure("val_loss")) validation_step = line.step;
  step_seconds += line.figure("step_s").value_or(0);
  run_seconds = std::max(run_seconds, line.run_seconds);
}

std::string LogSummary::describe_events() const {
  std::string text;
  for (const auto& [name, count] : events)
    text += fmt::format("{}{} x{}", text.empty() ? "" : ", ", name, count);
  return text;
}

void read_log(const Path& path, const std::function<void(const LogLine&)>& visit) {
  scan_log(path, [&](const std::string&, const std::optional<LogLine>& line) {
    if (line) visit(*line);
  });
}

LogSummary summarize_log(const Path& path) {
  LogSummary summary;
  read_log(path, [&](const LogLine& line) { summary.add(line); });
  return summary;
}

// The file is cut and not replaced, so this needs no room on the disk and `tail -f` goes on working.
LogSummary truncate_log_after(const Path& path, const LogCut& cut) {
  const auto is_past = [&](const LogLine& line) {
    return line.step > cut.step || (line.step == cut.step && !cut.keeps_hooks && !line.figure("step_s"));
  };
  int64_t untouched_bytes = 0;
  std::optional<std::string> later_events;  // From the first line that goes.
  LogSummary summary;
  scan_log(path, [&](const std::string& text, const std::optional<LogLine>& line) {
    if (line) summary.add(*line);
    if (!line || (line->event.empty() && is_past(*line))) {
      if (!later_events) later_events.emplace();
    } else if (later_events) {
      *later_events += text + '\n';
    } else {
      untouched_bytes += std::ssize(text) + 1;
    }
  });
  File file(path, File::Mode::append);
  if (file.size() > untouched_bytes) file.truncate(untouched_bytes);
  file.write(later_events.value_or(""));
  return summary;
}

}  // namespace gptsmith
