#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "core/error.h"
#include "infer/sampler.h"
#include "infer/stop_filter.h"

namespace gptsmith {
namespace {

// How many of 1,000 evenly spaced draws pick each word, whose probabilities are 0.1, 0.4, 0.3 and 0.2.
std::array<int, 4> picks(const SamplingSettings& settings) {
  const std::array logits = {std::log(1.0F), std::log(4.0F), std::log(3.0F), std::log(2.0F)};
  std::array<int, 4> counts{};
  for (int draw = 0; draw < 1000; ++draw) ++counts.at(pick_token(logits, settings, (draw + 0.5) / 1000));
  return counts;
}

TEST(Sampler, DrawsFollowTheFilteredProbabilities) {
  using Counts = std::array<int, 4>;
  EXPECT_EQ(picks({.top_k = 0}), (Counts{100, 400, 300, 200}));
  EXPECT_EQ(picks({.top_k = 99}), (Counts{100, 400, 300, 200}));
  EXPECT_EQ(picks({.top_k = 2}), (Counts{0, 571, 429, 0}));
  EXPECT_EQ(picks({.top_p = 0.75}), (Counts{0, 444, 334, 222}));
  EXPECT_EQ(picks({.temperature = 0.5}), (Counts{33, 533, 300, 134}));
  for (const SamplingSettings greedy :
       {SamplingSettings{.temperature = 0}, {.temperature = 1e-30}, {.top_k = 1}, {.top_p = 0}}) {
    EXPECT_EQ(picks(greedy), (Counts{0, 1000, 0, 0}));
  }
}

TEST(Sampler, MinPKeepsWhatIsNearTheLikeliestAfterTheTemperature) {
  using Counts = std::array<int, 4>;
  EXPECT_EQ(picks({.min_p = 0.3}), (Counts{0, 444, 334, 222}));
  EXPECT_EQ(picks({.temperature = 0.5, .min_p = 0.3}), (Counts{0, 640, 360, 0}));
  EXPECT_EQ(picks({.min_p = 1}), (Counts{0, 1000, 0, 0}));
}

TEST(Sampler, ThePenaltyLowersASeenTokenOnceWhateverItsSign) {
  const SamplingSettings greedy{.temperature = 0, .repetition_penalty = 2};
  const std::array<Token, 3> seen = {0, 0, 0};
  EXPECT_EQ(pick_token(std::array{4.0F, 1.9F}, greedy, 0, seen), 0);
  EXPECT_EQ(pick_token(std::array{4.0F, 2.1F}, greedy, 0, seen), 1);
  EXPECT_EQ(pick_token(std::array{-1.0F, -2.1F}, greedy, 0, seen), 0);
  EXPECT_EQ(pick_token(std::array{-1.0F, -1.9F}, greedy, 0, seen), 1);
}

TEST(Sampler, TiesGoToTheLowerIdAndNanIsAnError) {
  EXPECT_EQ(pick_token(std::array{0.0F, 2.0F, 2.0F}, {.temperature = 0}, 0.9), 1);
  EXPECT_THROW(pick_token(std::array{0.0F, NAN}, {}, 0.5), Error);
}

TEST(StopFilter, HoldsBackTheStartOfACharacter) {
  StopFilter gate;
  EXPECT_EQ(gate.push("a\xF0\x9F"), "a");
  EXPECT_EQ(gate.push("\x98"), "");
  EXPECT_EQ(gate.push("\x80\xFF\xE2"), "\U0001F600\uFFFD");
  EXPECT_EQ(gate.finish(), "\uFFFD");
}

TEST(StopFilter, ReleasesNoPartOfAStopString) {
  const std::vector<std::string> stops = {"\n\nQ:", "END"};
  StopFilter gate(stops);
  EXPECT_EQ(gate.push("one\n"), "one");
  EXPECT_EQ(gate.push("two\n\n"), "\ntwo");
  EXPECT_FALSE(gate.stopped());
  EXPECT_EQ(gate.push("\nQ: END"), "\n");
  EXPECT_TRUE(gate.stopped());
  EXPECT_EQ(gate.push("more") + gate.finish(), "");
}

}  // namespace
}  // namespace gptsmith
