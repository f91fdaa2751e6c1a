#include "infer/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/error.h"

namespace gptsmith {
namespace {

// The ids of the `count` highest logits, highest first.
std::vector<Token> best_tokens(std::span<const float> logits, int64_t count) {
  std::vector<Token> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::partial_sort(tokens.begin(), tokens.begin() + count, tokens.end(), [&](Token a, Token b) {
    return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
  });
  tokens.resize(count);
  return tokens;
}

// A token is penalised once, however often it was seen.
std::vector<float> penalised(std::span<const float> logits, std::span<const Token> seen, float penalty) {
  std::vector<float> values(logits.begin(), logits.end());
  for (const Token token : seen)
    values.at(token) = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  return values;
}

}  // namespace

void SamplingSettings::declare(SettingTable& table) {
  table.section("Sampling");
  table.number("temperature", temperature, "Higher is more varied; 0 always takes the likeliest token")
      .at_least(0);
  table.count("top-k", top_k, "Choose among this many likeliest tokens; 0 for all");
  table.number("top-p", top_p, "And among the fewest of those that hold this much probability").between(0, 1);
  table.number("min-p", min_p, "And among those at least this share as likely as the likeliest")
      .between(0, 1);
  table
      .number("repetition-penalty", repetition_penalty,
              "Above 1, such as 1.2, makes the tokens of the prompt and of the text so far less likely")
      .between(1e-3, 1e3);
  table.idle_if(
      {"top-k", "top-p", "min-p", "seed"}, [this] { return temperature == 0; },
      "[[temperature=0]] always takes the likeliest token");
  table.idle_if(
      {"temperature", "top-p", "min-p", "seed"}, [this] { return top_k == 1 && temperature != 0; },
      "[[top-k=1]] always takes the likeliest token");
}

Token pick_token(std::span<const float> logits, const SamplingSettings& settings, double draw,
                 std::span<const Token> seen) {
  std::vector<float> changed;
  if (settings.repetition_penalty != 1) {
    changed = penalised(logits, seen, static_cast<float>(settings.repetition_penalty));
    logits = changed;
  }
  const bool has_nan =
      std::any_of(logits.begin(), logits.end(), [](float logit) { return std::isnan(logit); });
  int64_t count =
      settings.top_k == 0 ? std::ssize(logits) : std::min<int64_t>(settings.top_k, std::ssize(logits));
  if (settings.temperature == 0) count = 1;
  const std::vector<Token> tokens = has_nan ? std::vector<Token>() : best_tokens(logits, count);
  if (has_nan || !std::isfinite(logits[tokens[0]])) {
    throw Error("the model's output is not finite; its weights have diverged or are damaged");
  }
  if (count == 1) return tokens[0];

  std::vector<double> running(tokens.size());  // Cumulative probabilities, not normalised.
  double total = 0;
  int64_t above_min_p = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const double share =
        std::exp((static_cast<double>(logits[tokens[i]]) - logits[tokens[0]]) / settings.temperature);
    above_min_p += share >= settings.min_p ? 1 : 0;
    total += share;
    running[i] = total;
  }
  const auto last = std::min(std::lower_bound(running.begin(), running.end(), settings.top_p * total),
                             running.begin() + (above_min_p - 1));
  return tokens[std::upper_bound(running.begin(), last, draw * *last) - running.begin()];
}

}  // namespace gptsmith
