#include "core/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "core/console.h"
#include "core/machine.h"
#include "core/units.h"

namespace gptsmith {
namespace {

constexpr int64_t kBarCells = 20;

int64_t terminal_columns() {
  winsize size = {};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// The cursor goes back to the start of the line, so that a message written meanwhile replaces the bar.
void replace_line(std::string_view text) {
  const std::string line = fmt::format("\r\x1b[K{}\r", text);
  static_cast<void>(std::fwrite(line.data(), 1, line.size(), stderr));
}

}  // namespace

Progress::Progress(std::string label, int64_t total, Unit unit, int64_t done)
    : label_(std::move(label)),
      total_(total),
      unit_(unit),
      done_before_(done),
      done_(done),
      on_terminal_(::isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb"),
      next_showing_(on_terminal_ ? 1 : 5) {}

Progress::~Progress() {
  if (shown_ && on_terminal_) static_cast<void>(std::fputs("\r\x1b[K", stderr));
}

void Progress::advance(int64_t amount) {
  const std::scoped_lock lock(mutex_);
  done_ += amount;
  const double seconds = clock_.seconds();
  if (seconds < next_showing_) return;
  shown_ = true;
  if (on_terminal_) {
    draw_bar(seconds);
    next_showing_ = seconds + 0.2;
  } else {
    notice("{}: {}", label_, figures(seconds));
    next_showing_ = seconds + std::min(seconds, 60.0);
  }
}

double Progress::fraction() const {
  return total_ > 0 ? std::clamp(static_cast<double>(done_) / static_cast<double>(total_), 0.0, 1.0) : 0;
}

std::string Progress::figures(double seconds) const {
  const auto amount = [&](int64_t value) {
    return unit_ == Unit::bytes ? format_bytes(value) : format_count(value);
  };
  const double rate = static_cast<double>(done_ - done_before_) / seconds;
  const bool is_slow = unit_ == Unit::items && rate < 10;
  const std::string speed = is_slow ? fmt::format("{:.2f}", rate) : amount(static_cast<int64_t>(rate));
  if (total_ <= 0) return fmt::format("{}  {}/s", amount(done_), speed);
  std::string text = fmt::format("{}%  {} of {}  {}/s", static_cast<int>(100 * fraction()), amount(done_),
                                 amount(total_), speed);
  if (rate > 0 && done_ < total_) {
    text += fmt::format("  {} left", format_seconds(static_cast<double>(total_ - done_) / rate));
  }
  return text;
}

void Progress::draw_bar(double seconds) const {
  // A line that wraps cannot be erased. So on a narrow terminal the bar goes first, and then the label.
  const std::string numbers = figures(seconds);
  std::string label = printable(label_);
  std::ranges::replace(label, '\n', ' ');
  const int64_t room = terminal_columns() - 3 - std::ssize(numbers);
  const int64_t cells = total_ > 0 ? std::min(kBarCells, room - std::ssize(label) - 1) : 0;
  if (cells < 5) {
    replace_line(std::ssize(label) <= room ? fmt::format("{}  {}", label, numbers) : numbers);
    return;
  }
  const auto full = static_cast<int64_t>(fraction() * static_cast<double>(cells));
  const std::string filled(static_cast<size_t>(full), '=');
  const bool in_colour = environment("NO_COLOR").empty();
  replace_line(fmt::format("{} {}{:.<{}}{}  {}", label, in_colour ? "\x1b[36m" : "", filled, cells,
                           in_colour ? "\x1b[0m" : "", numbers));
}

}  // namespace gptsmith
