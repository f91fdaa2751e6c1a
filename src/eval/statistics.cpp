#include "eval/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace gptsmith {
namespace {

constexpr double kNormalQuantile = 1.959964;  // Of 97.5%.

// Student's t at 97.5%: the first terms of its expansion in 1 / degrees, which is within 1% from 4 on.
double student_quantile(int64_t degrees) {
  constexpr std::array kFewest = {12.706, 4.303, 3.182};
  if (degrees <= std::ssize(kFewest)) return kFewest.at(degrees - 1);
  const auto n = static_cast<double>(degrees);
  return kNormalQuantile + (2.3723 + (2.8225 + 2.5558 / n) / n) / n;
}

}  // namespace

Figure proportion(std::string name, int64_t successes, int64_t trials) {
  const auto n = static_cast<double>(trials);
  const double share = static_cast<double>(successes) / n;
  const double pull = kNormalQuantile * kNormalQuantile / n;
  const double centre = (share + pull / 2) / (1 + pull);
  const double radius = std::sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull);
  Figure figure{std::move(name), share,
                Interval{std::max(0.0, centre - radius), std::min(1.0, centre + radius)}};
  if (trials > 1) figure.standard_error = std::sqrt(share * (1 - share) / (n - 1));
  return figure;
}

Figure ratio(std::string name, std::span<const double> amounts, std::span<const double> sizes, Sign sign) {
  const double total_size = std::accumulate(sizes.begin(), sizes.end(), 0.0);
  const double value = std::accumulate(amounts.begin(), amounts.end(), 0.0) / total_size;
  const int64_t count = std::ssize(amounts);
  if (count < 2) return {std::move(name), value};

  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += std::pow(amounts[i] - value * sizes[i], 2);
  const double error =
      std::sqrt(squares * static_cast<double>(count) / static_cast<double>(count - 1)) / total_size;
  const double radius = student_quantile(count - 1) * error;
  const double low = sign == Sign::any ? value - radius : std::max(std::min(value, 0.0), value - radius);
  return {std::move(name), value, Interval{low, value + radius}};
}

Figure per_token(std::string name, std::span<const Outcome> outcomes, double Outcome::* field) {
  std::vector<double> amounts;
  std::vector<double> tokens;
  for (const Outcome& outcome : outcomes) {
    amounts.push_back(outcome.*field);
    tokens.push_back(outcome.tokens);
  }
  return ratio(std::move(name), amounts, tokens);
}

Figure exponential(std::string name, const Figure& figure) {
  Figure result{std::move(name), std::exp(figure.value)};
  if (figure.interval) result.interval = {std::exp(figure.interval->low), std::exp(figure.interval->high)};
  return result;
}

}  // namespace gptsmith
