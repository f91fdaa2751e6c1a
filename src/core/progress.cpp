#include "core/progress.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/console.h"
#include "core/terminal.h"
#include "core/units.h"

namespace gptsmith {
namespace {

constexpr int64_t kBarCells = 20;

void replace_line(std::string text) { show_status(std::array{std::move(text)}); }

}  // namespace

Progress::Progress(std::string label, int64_t total, Unit unit, int64_t done)
    : label_(std::move(label)),
      total_(total),
      unit_(unit),
      done_before_(done),
      done_(done),
      on_terminal_(is_live_terminal()),
      next_showing_(on_terminal_ ? 1 : 5) {}

Progress::~Progress() {
  if (shown_ && on_terminal_) show_status({});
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
  replace_line(fmt::format("{} {}  {}", label, progress_bar(fraction(), cells), numbers));
}

}  // namespace gptsmith
