// A line chart as SVG. It needs no script or style sheet.
#pragma once

#include <vector>

#include "report/curve.h"
#include "report/markup.h"

namespace gptsmith {

struct Chart {
  struct Series {
    const Curve* curve = nullptr;  // Not empty.
    std::string colour;
    std::string name;
    double x_scale = 1;
    bool is_dashed = false;
  };
  struct Mark {
    double at = 0;
    std::string label;
  };

  std::string title;
  std::string x_label;
  bool is_logarithmic = false;  // Where all values are positive and span a wide range.
  std::vector<Series> series;
  std::vector<Mark> baselines;  // Horizontal.
  std::vector<Mark> events;     // Vertical.
};

// Nothing, if it has no series.
Markup draw(const Chart& chart);

// The colour of the run, or the part, with this index.
std::string series_colour(size_t index);

}  // namespace gptsmith
