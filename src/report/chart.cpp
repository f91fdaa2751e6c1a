#include "report/chart.h"

#include <array>
#include <limits>
#include <span>

#include "core/units.h"

namespace gptsmith {
namespace {

// So narrow that the letters can still be read on a phone.
constexpr double kChartWidth = 440;
constexpr double kChartHeight = 270;  // Without the legend.
constexpr double kPlotLeft = 50;
constexpr double kPlotRight = kChartWidth - 18;
constexpr double kPlotTop = 34;
constexpr double kPlotBottom = kChartHeight - 38;

// Maps values to the pixels from `start` to `end`.
struct Axis {
  double start = 0;
  double end = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
  bool is_logarithmic = false;

  void include(double value) {
    least = std::min(least, value);
    most = std::max(most, value);
  }

  // Leaves a margin, and gives a single value some room.
  void widen(double share) {
    if (is_logarithmic) {
      const double factor = std::pow(most / least, share);
      least /= factor;
      most *= factor;
      return;
    }
    const double margin = std::max(share * (most - least),
                                   most - least > 1e-9 * std::abs(most) ? 0 : 0.1 * std::abs(most) + 1e-9);
    least = least >= 0 ? std::max(0.0, least - margin) : least - margin;
    most += margin;
  }

  double pixel(double value) const {
    value = std::clamp(value, least, most);
    const double share =
        is_logarithmic ? std::log(value / least) / std::log(most / least) : (value - least) / (most - least);
    return start + share * (end - start);
  }

  std::vector<double> ticks() const {
    return is_logarithmic && most > 5 * least ? logarithmic_ticks() : even_ticks();
  }

  std::vector<double> even_ticks() const {
    const double power = std::pow(10, std::floor(std::log10((most - least) / 6)));
    double step = 10 * power;
    for (const double multiple : {5, 2, 1}) {
      if ((most - least) / (multiple * power) <= 6.5) step = multiple * power;
    }
    std::vector<double> values;
    for (int i = 0; (std::ceil(least / step) + i) * step <= most && i < 8; ++i)
      values.push_back((std::ceil(least / step) + i) * step);
    return values;
  }

  std::vector<double> logarithmic_ticks() const {
    const double decades = std::log10(most / least);
    std::vector<double> multiples = {1};
    if (decades < 3)
      multiples = decades < 1.2 ? std::vector<double>{1, 1.5, 2, 3, 4, 5, 7} : std::vector<double>{1, 2, 5};
    std::vector<double> values;
    for (auto power = static_cast<int>(std::floor(std::log10(least))); power <= std::log10(most);
         power += 1 + static_cast<int>(decades / 8)) {
      for (const double multiple : multiples) {
        if (const double value = multiple * std::pow(10, power); value >= least && value <= most)
          values.push_back(value);
      }
    }
    return values;
  }
};

std::string tick_label(double value) {
  for (const auto& [unit, suffix] : {std::pair{1e12, "T"}, {1e9, "B"}, {1e6, "M"}, {1e3, "k"}}) {
    if (std::abs(value) >= unit) return fmt::format("{:.4g}{}", value / unit, suffix);
  }
  return fmt::format("{:.4g}", value);
}

std::pair<Axis, Axis> axes_of(const Chart& chart) {
  Axis x{kPlotLeft, kPlotRight};
  Axis y{kPlotBottom, kPlotTop};
  x.include(0);
  x.include(1);
  for (const Chart::Series& series : chart.series) {
    for (const Curve::Point& point : series.curve->points()) {
      x.include(point.step * series.x_scale);
      y.include(point.least * series.y_scale);
      y.include(point.most * series.y_scale);
    }
  }
  for (const Chart::Mark& baseline : chart.baselines) y.include(baseline.at);
  y.is_logarithmic = chart.is_logarithmic && y.least > 1e-100 && y.most > 2 * y.least;
  y.widen(0.05);
  return {x, y};
}

Markup grid(const Axis& x, const Axis& y) {
  Markup lines;
  Markup labels;
  for (const double tick : y.ticks()) {
    lines.add("M{} {:.1f}H{}", kPlotLeft, y.pixel(tick), kPlotRight);
    labels.add(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", kPlotLeft - 6, y.pixel(tick) + 4,
               tick_label(tick));
  }
  for (const double tick : x.ticks()) {
    lines.add("M{:.1f} {}V{}", x.pixel(tick), kPlotTop, kPlotBottom);
    labels.add(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x.pixel(tick), kPlotBottom + 16,
               tick_label(tick));
  }
  return Markup::format(R"(<path d="{}" stroke="#888" stroke-opacity=".25"/>{})", lines, labels);
}

Markup stroke_of(Chart::Stroke stroke, const std::string& colour) {
  using enum Chart::Stroke;
  return Markup::format(R"(stroke="{}" stroke-width="{}" stroke-dasharray="{}")", colour,
                        stroke == marked ? 2.2 : 1.2, stroke == dashed ? "5 3" : "none");
}

// A line through the means, over a band that reaches the extremes. A few points are marked one by one.
Markup plot(const Chart::Series& series, const Axis& x, const Axis& y) {
  const auto& points = series.curve->points();
  const auto place = [&](const Curve::Point& point, double value) {
    return Markup::format("{:.1f},{:.1f} ", x.pixel(point.step * series.x_scale),
                          y.pixel(value * series.y_scale));
  };
  const bool is_smoothed = series.stroke == Chart::Stroke::smoothed;
  const std::vector<double> means = is_smoothed ? smoothed(*series.curve) : std::vector<double>();
  const bool has_dots = points.size() <= (is_smoothed ? 1 : 40);
  Markup line;
  Markup band;
  Markup dots;
  for (size_t i = 0; const Curve::Point& point : points) {
    line.add("{}", place(point, is_smoothed ? means[i++] : point.value));
    if (points.front().count > 1 || is_smoothed) band.add("{}", place(point, point.most));
    if (!has_dots) continue;
    dots.add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.8"><title>{}: {:.5g} at {}</title></circle>)",
             x.pixel(point.step * series.x_scale), y.pixel(point.value * series.y_scale), series.name,
             point.value * series.y_scale, format_count(std::llround(point.step)));
  }
  for (auto point = points.rbegin(); point != points.rend() && !band.empty(); ++point)
    band.add("{}", place(*point, point->least));
  return Markup::format(
      R"(<g fill="{0}"><title>{1}</title><polygon points="{2}" opacity=".2" stroke="{0}" stroke-width=".7" )"
      R"(stroke-linejoin="round"/><polyline points="{3}" fill="none" {4}/>{5}</g>)",
      series.colour, series.name, band, line, stroke_of(series.stroke, series.colour), dots);
}

// In rows below the chart, whose height it adds to. Each label is fitted to the room that it is given.
Markup legend_of(const Chart& chart, double& height) {
  constexpr double kLetter = 6.4;
  constexpr double kSwatch = 24;
  constexpr double kRow = 17;
  Markup keys;
  double left = kChartWidth;
  for (const Chart::Key& key : chart.legend) {
    const double wanted = kLetter * static_cast<double>(key.label.size());
    const double width = std::min(wanted, kPlotRight - kPlotLeft - kSwatch);
    if (left + kSwatch + width > kPlotRight) {
      left = kPlotLeft;
      height += kRow;
    }
    keys.add(R"(<path d="M{:.0f} {}h19" {}/>)", left, height - 10, stroke_of(key.stroke, key.colour));
    if (key.stroke == Chart::Stroke::marked)
      keys.add(R"(<circle cx="{:.1f}" cy="{}" r="2.8" fill="{}"/>)", left + 9.5, height - 10, key.colour);
    const Markup fit = width < wanted
                           ? Markup::format(R"( textLength="{}" lengthAdjust="spacingAndGlyphs")", width)
                           : Markup();
    keys.add(R"(<text x="{:.0f}" y="{}"{}>{}</text>)", left + kSwatch, height - 6, fit, key.label);
    left += kSwatch + width + 12;
  }
  return Markup::format(R"(<g class="legend">{}</g>)", keys);
}

}  // namespace

Markup draw(const Chart& chart) {
  if (chart.series.empty()) return {};
  const auto [x, y] = axes_of(chart);
  Markup parts = grid(x, y);
  for (const Chart::Mark& event : chart.events) {
    parts.add(
        R"(<path d="M{:.1f} {}V{}" stroke="#d33" stroke-opacity=".6" stroke-dasharray="2 3"><title>{}</title></path>)",
        x.pixel(event.at), kPlotTop, kPlotBottom, event.label);
  }
  for (const Chart::Series& series : chart.series) parts.add("{}", plot(series, x, y));
  for (const Chart::Mark& baseline : chart.baselines) {
    parts.add(
        R"(<path d="M{0} {1:.1f}H{2}" stroke="#888" stroke-dasharray="6 4"/><text x="{3}" y="{4:.1f}">{5}</text>)",
        kPlotLeft, y.pixel(baseline.at), kPlotRight, kPlotLeft + 6, y.pixel(baseline.at) - 4, baseline.label);
  }
  double height = kChartHeight;
  parts.add("{}", legend_of(chart, height));
  return Markup::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" role="img" aria-label="{2}" )"
      R"(font-family="sans-serif" font-size="12" fill="#808080"><text x="{3}" y="18" font-size="14" font-weight="bold">{2}</text>)"
      R"(<text x="{4}" y="{5}" text-anchor="end">{6}</text>{7}</svg>)",
      kChartWidth, height, chart.title, kPlotLeft, kPlotRight, kChartHeight - 6, chart.x_label, parts);
}

std::vector<double> smoothed(const Curve& curve) {
  const auto& points = curve.points();
  const int64_t count = std::ssize(points);
  std::vector<double> means;
  for (int64_t i = 0; i < count; ++i) {
    // Where the loss falls steeply, at the start, a wide window would lift the line above the values.
    const int64_t reach = std::min(divide_up(count, 40), i / 4);
    // The least-squares line through the window, at i. That is the mean, unless the curve's end cuts it.
    const auto window = std::span(points).subspan(i - reach, std::min(2 * reach + 1, count - i + reach));
    const double middle = static_cast<double>(window.size() - 1) / 2;
    double mean = 0;
    double moment = 0;
    double spread = 0;
    for (double offset = -middle; const Curve::Point& point : window) {
      mean += point.value / static_cast<double>(window.size());
      moment += offset * point.value;
      spread += offset * offset;
      ++offset;
    }
    const double fitted = mean + (reach > 0 ? (static_cast<double>(reach) - middle) * moment / spread : 0);
    const auto [least, most] = std::ranges::minmax(window, {}, &Curve::Point::value);
    means.push_back(std::clamp(fitted, least.value, most.value));
  }
  return means;
}

// Okabe and Ito's palette, which the colour-blind can tell apart, without its yellow and black.
std::string series_colour(size_t index) {
  constexpr std::array kColours = {"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"};
  return index < kColours.size() ? kColours.at(index) : fmt::format("hsl({},55%,45%)", index * 137 % 360);
}

}  // namespace gptsmith
