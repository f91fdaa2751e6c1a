// A line chart as SVG. It needs no script or style sheet.
#pragma once

#include <vector>

#include "report/curve.h"
#include "report/markup.h"

namespace gptsmith {

struct Chart {
  enum class Stroke : uint8_t {
    plain,
    dashed,
    smoothed,  // A thin line through a moving mean, over the values themselves in a fainter shade.
    marked,    // A thick one, with a dot at each value.
  };
  struct Series {
    const Curve* curve = nullptr;  // Not empty.
    std::string colour;
    std::string name;
    Stroke stroke = Stroke::plain;
    double x_scale = 1;
    double y_scale = 1;
  };
  struct Key {
    std::string label;
    std::string colour;
    Stroke stroke = Stroke::plain;
  };
  struct Mark {
    double at = 0;
    std::string label;
  };

  std::string title;
  std::string x_label;
  bool is_logarithmic = false;  // Where all values are positive and span a wide range.
  std::vector<Series> series;
  std::vector<Key> legend;
  std::vector<Mark> baselines;  // Horizontal.
  std::vector<Mark> events;     // Vertical.
};

// Nothing, if it has no series.
Markup draw(const Chart& chart);

// Each point's mean with its neighbours, a 40th of the curve on each side. A falling curve is not moved to
// the right, and its end does not follow the last point's noise.
std::vector<double> smoothed(const Curve& curve);

// The colour of the run, or the part, with this index.
std::string series_colour(size_t index);

}  // namespace gptsmith
