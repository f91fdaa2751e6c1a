#include "cli/dashboard.h"

#include <fmt/format.h>

#include "cli/terminal.h"
#include "core/units.h"

namespace gptsmith {
namespace {

constexpr int64_t kSparkCells = 12;
constexpr int64_t kMostBarCells = 40;

// The whole run so far. The scale is logarithmic in the distance above the lowest loss, or the steep start
// would flatten all the rest.
std::string sparkline(const Curve& curve, int64_t cells) {
  const auto& points = curve.points();
  std::vector<double> means;
  for (int64_t cell = 0; cell < cells; ++cell) {
    const int64_t first = cell * std::ssize(points) / cells;
    Curve::Point sum = points[first];
    for (int64_t i = first + 1; i < (cell + 1) * std::ssize(points) / cells; ++i) sum.include(points[i]);
    means.push_back(sum.value);
  }
  const auto [least, most] = std::ranges::minmax(means);
  const auto levels = terminal_has_unicode() ? std::array{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}
                                             : std::array{"_", ".", ",", "-", "~", "+", "*", "^"};
  std::string text;
  for (const double mean : means) {
    const double height = most > least ? std::log1p(15 * (mean - least) / (most - least)) / std::log(16) : 0;
    text += levels.at(std::lround(7 * height));
  }
  return accented(text);
}

// Joins the parts that fit, and counts columns apart from bytes.
class StatusLine {
 public:
  explicit StatusLine(int64_t columns) : room_(columns - 1) {}

  void add(const std::string& part) { add(part, std::ssize(part)); }
  void add(const std::string& part, int64_t columns) {
    if (columns > room_) return;
    text_ += (text_.empty() ? "" : "  ") + part;
    room_ -= columns + 2;
  }
  int64_t room() const { return room_; }
  const std::string& text() const { return text_; }

 private:
  int64_t room_;
  std::string text_;
};

}  // namespace

std::array<std::string, 2> dashboard_lines(const DashboardFacts& facts, const RunHistory& history,
                                           double seconds_per_step, int64_t columns) {
  const int64_t step = history.summary().last_step;
  const double done = static_cast<double>(step) / static_cast<double>(facts.steps);
  StatusLine progress(columns);
  progress.add(fmt::format("{}%", static_cast<int>(100 * done)));
  progress.add(fmt::format("step {}/{}", format_count(step), format_count(facts.steps)));
  progress.add(format_seconds(seconds_per_step * static_cast<double>(facts.steps - step)) + " left");
  const int64_t cells = std::min(kMostBarCells, (columns - 48) / 4 * 4);  // Steady while the figures change.
  const std::string bar = cells >= 8 && cells <= progress.room() ? progress_bar(done, cells) + "  " : "";

  StatusLine health(columns);
  if (const Curve* loss = history.curve("loss")) {
    const int64_t sparks = std::min<int64_t>(kSparkCells, std::ssize(loss->points()));
    health.add(fmt::format("loss {:.3f}", loss->last()));
    health.add(sparkline(*loss, sparks), sparks);
  }
  if (const Curve* loss = history.curve("val_loss"))
    health.add(fmt::format("validation {:.3f}", loss->last()));
  if (const Curve* speed = history.curve("tokens_per_s")) {
    health.add(format_count(std::llround(speed->last())) + " tokens/s");
    const double flops = speed->last() * facts.flops_per_token;
    health.add(facts.peak_flops ? fmt::format("{:.0f}% of peak", 100 * flops / *facts.peak_flops)
                                : fmt::format("{:.0f} GFLOP/s", flops / 1e9));
  }
  health.add(format_bytes(facts.memory_bytes));
  return {bar + progress.text(), health.text()};
}

}  // namespace gptsmith
