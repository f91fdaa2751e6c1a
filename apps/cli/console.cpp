#include "cli/console.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <sstream>

#include "cli/terminal.h"
#include "commands/summary.h"
#include "core/printable.h"
#include "core/stopwatch.h"
#include "core/units.h"

namespace gptsmith {
namespace {

constexpr int64_t kBarCells = 20;

void replace_line(std::string text) { show_status(std::array{std::move(text)}); }

class ProgressBar final : public ProgressView {
 public:
  explicit ProgressBar(ProgressStart start) : start_(std::move(start)) {}
  ~ProgressBar() override {
    if (shown_ && on_terminal_) show_status({});
  }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void advance(int64_t amount) override;

 private:
  void draw_bar(double seconds) const;

  ProgressStart start_;
  int64_t done_ = start_.done;
  bool on_terminal_ = is_live_terminal();
  bool shown_ = false;
  double next_showing_ = on_terminal_ ? 1 : 5;
  Stopwatch clock_;
};

void ProgressBar::advance(int64_t amount) {
  done_ += amount;
  const double seconds = clock_.seconds();
  if (seconds < next_showing_) return;
  shown_ = true;
  if (on_terminal_) {
    draw_bar(seconds);
    next_showing_ = seconds + 0.2;
  } else {
    print_message(fmt::format("{}: {}", start_.label, describe_progress(start_, done_, seconds)));
    next_showing_ = seconds + std::min(seconds, 60.0);
  }
}

void ProgressBar::draw_bar(double seconds) const {
  // A line that wraps cannot be erased. So on a narrow terminal the bar goes first, and then the label.
  const std::string numbers = describe_progress(start_, done_, seconds);
  std::string label = printable(start_.label);
  std::ranges::replace(label, '\n', ' ');
  const int64_t room = terminal_columns() - 3 - std::ssize(numbers);
  const int64_t cells = start_.total > 0 ? std::min(kBarCells, room - std::ssize(label) - 1) : 0;
  if (cells < 5) {
    replace_line(std::ssize(label) <= room ? fmt::format("{}  {}", label, numbers) : numbers);
    return;
  }
  replace_line(fmt::format("{} {}  {}", label, progress_bar(fraction_done(start_, done_), cells), numbers));
}

// A sample's lines have a margin. A terminal would break them in the middle of a word.
std::string with_samples_wrapped(const std::string& text, int64_t columns) {
  constexpr std::string_view kMargin = "  | ";
  std::string wrapped;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line); wrapped += line + '\n') {
    const auto width = static_cast<size_t>(std::max<int64_t>(columns, 20));
    while (line.starts_with(kMargin) && line.size() >= width) {
      const size_t space = line.rfind(' ', width - 1);
      if (space < kMargin.size()) break;
      wrapped += line.substr(0, space) + '\n';
      line.replace(0, space + 1, kMargin);
    }
  }
  return wrapped;
}

}  // namespace

void print_message(std::string_view line) {
  // On a terminal, it takes the place of any status lines.
  std::string shown = printable(line) + '\n';
  if (is_live_terminal()) shown = "\x1b[J" + with_samples_wrapped(shown, terminal_columns());
  // A message that cannot be written is no reason to end a run.
  static_cast<void>(std::fwrite(shown.data(), 1, shown.size(), stderr));
}

void Console::on_message(Severity severity, std::string_view text) {
  print_message(fmt::format("{}{}", severity == Severity::warning ? "warning: " : "", text));
}

std::unique_ptr<ProgressView> Console::on_progress(const ProgressStart& start) {
  return std::make_unique<ProgressBar>(start);
}

std::string Console::spell(std::string_view name, std::string_view value) const {
  return fmt::format("{}{}{}{}", is_positional(name) ? "" : "--", name, value.empty() ? "" : " ", value);
}

}  // namespace gptsmith
