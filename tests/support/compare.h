// The one comparison of numerical results that all tests use.
#pragma once

#include <span>
#include <string>

namespace gptsmith::test {

struct Comparison {
  double error = 0;     // |actual - expected| / |expected| in the L2 norm.
  std::string failure;  // Empty if the values agree.

  bool passed() const { return failure.empty(); }
};

// The values agree if there are some, equally many, all finite, `error` is at most `tolerance`, and no
// element is off by more than 5 tolerances of the largest expected one: in the norm alone, one damaged
// element could hide among many sound ones. Where all expected values are zero, only zeros agree.
Comparison compare(std::span<const double> actual, std::span<const double> expected, double tolerance);
Comparison compare(std::span<const float> actual, std::span<const float> expected, double tolerance);

}  // namespace gptsmith::test
