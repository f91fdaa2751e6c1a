// A figure against the step, in bounded memory however long the run.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/integers.h"

namespace gptsmith {

class Curve {
 public:
  static constexpr size_t kMostPoints = 800;

  // One value, or several consecutive ones. Their extremes keep a spike visible.
  struct Point {
    double step = 0;  // The mean, like `value`.
    double value = 0;
    double least = 0;
    double most = 0;
    double count = 1;

    void include(const Point& other) {
      count += other.count;
      step += (other.step - step) * other.count / count;
      value += (other.value - value) * other.count / count;
      least = std::min(least, other.least);
      most = std::max(most, other.most);
    }
  };

  void add(int64_t step, double value) {
    if (!(std::abs(value) < 1e100)) return;  // No sum of the others overflows.
    last_ = value;
    const Point point{static_cast<double>(step), value, value, value};
    if (!points_.empty() && points_.back().count < span_) return points_.back().include(point);
    if (points_.size() == kMostPoints) halve();
    points_.push_back(point);
  }

  const std::vector<Point>& points() const { return points_; }
  double last() const { return last_; }

 private:
  void halve() {
    for (size_t i = 0; i < kMostPoints / 2; ++i) {
      points_[i] = points_[2 * i];
      points_[i].include(points_[2 * i + 1]);
    }
    points_.resize(kMostPoints / 2);
    span_ *= 2;
  }

  std::vector<Point> points_;
  double span_ = 1;  // The values in a full point.
  double last_ = 0;
};

}  // namespace gptsmith
