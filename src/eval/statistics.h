// Figures with their confidence intervals. Items are taken as independent draws; their tokens are not.
#pragma once

#include "eval/task.h"

namespace gptsmith {

// With Wilson's score interval, which stays within [0, 1] and is right for few trials too.
Figure proportion(std::string name, int64_t successes, int64_t trials);

enum class Sign : uint8_t { not_negative, any };

// sum(amounts) / sum(sizes), where each item gives one of both.
Figure ratio(std::string name, std::span<const double> amounts, std::span<const double> sizes,
             Sign sign = Sign::not_negative);

// The mean of one field over all tokens.
Figure per_token(std::string name, std::span<const Outcome> outcomes, double Outcome::* field);

Figure exponential(std::string name, const Figure& figure);

}  // namespace gptsmith
