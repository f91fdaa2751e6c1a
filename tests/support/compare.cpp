#include "support/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace gptsmith::test {

Comparison compare(std::span<const double> actual, std::span<const double> expected, double tolerance) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.size() != expected.size() || actual.empty()) {
    return {kInfinity, fmt::format("{} values against {} expected", actual.size(), expected.size())};
  }
  const auto element = [&](size_t i) {
    return fmt::format("element {} is {:.9g}, expected {:.9g}", i, actual[i], expected[i]);
  };
  const auto gap = [&](size_t i) { return std::abs(actual[i] - expected[i]); };

  double gap_squares = 0;
  double squares = 0;
  double largest = 0;
  size_t worst = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (!std::isfinite(gap(i))) return {kInfinity, element(i)};
    gap_squares += gap(i) * gap(i);
    squares += expected[i] * expected[i];
    largest = std::max(largest, std::abs(expected[i]));
    if (gap(i) > gap(worst)) worst = i;
  }
  const double error = gap_squares == 0 ? 0 : std::sqrt(gap_squares / squares);
  if (error <= tolerance && gap(worst) <= 5 * tolerance * largest) return {.error = error};
  return {error,
          fmt::format("relative error {:.2e}, tolerance {:.0e}; {}", error, tolerance, element(worst))};
}

Comparison compare(std::span<const float> actual, std::span<const float> expected, double tolerance) {
  return compare(std::vector<double>(actual.begin(), actual.end()),
                 std::vector<double>(expected.begin(), expected.end()), tolerance);
}

}  // namespace gptsmith::test
