#include "checkpoint/run_log.h"

#include <algorithm>
#include <fstream>

#include "core/error.h"
#include "io/files.h"
#include "io/json.h"

namespace gptsmith {
namespace {

// Calls visit(text, parsed) for each line that has its newline.
template <typename Visit>
LogSummary scan_log(const Path& path, const Visit& visit) {
  LogSummary summary;
  if (!is_file(path)) return summary;
  std::ifstream stream(path, std::ios::binary);
  for (std::string text; std::getline(stream, text) && !stream.eof();) {
    const std::optional<LogLine> line = parse_log_line(text);
    visit(text, line);
    if (!line) continue;
    if (line->event.empty()) {
      summary.last_step = std::max(summary.last_step, line->step);
    } else {
      ++summary.events[line->event];
    }
    summary.step_seconds += line->step_seconds;
    summary.run_seconds = std::max(summary.run_seconds, line->run_seconds);
  }
  if (!stream.eof()) throw Error("cannot read {}", path.string());
  return summary;
}

}  // namespace

std::optional<LogLine> parse_log_line(std::string_view line) {
  try {
    const JsonValue json = JsonValue::parse(line, "");
    const auto seconds = [&](std::string_view key) { return json.has(key) ? json[key].number() : 0; };
    return LogLine{.step = json["step"].integer(),
                   .event = json.has("event") ? json["event"].text() : "",
                   .step_seconds = seconds("step_s"),
                   .run_seconds = seconds("run_s")};
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::string LogSummary::describe_events() const {
  std::string text;
  for (const auto& [name, count] : events)
    text += fmt::format("{}{} x{}", text.empty() ? "" : ", ", name, count);
  return text;
}

LogSummary summarize_log(const Path& path) {
  return scan_log(path, [](const std::string&, const std::optional<LogLine>&) {});
}

// The file is cut and not replaced, so this needs no room on the disk and `tail -f` goes on working.
LogSummary take_back_log(const Path& path, int64_t step) {
  int64_t untouched_bytes = 0;
  std::optional<std::string> later_events;  // From the first line that goes.
  LogSummary summary = scan_log(path, [&](const std::string& text, const std::optional<LogLine>& line) {
    if (!line || (line->event.empty() && line->step > step)) {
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
