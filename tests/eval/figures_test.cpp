#include <gtest/gtest.h>

#include "eval/close_calls.h"
#include "eval/harness_text.h"
#include "eval/hellaswag.h"
#include "eval/statistics.h"

namespace gptsmith {
namespace {

// The expected intervals are SciPy's.
TEST(Statistics, WilsonInterval) {
  const Interval interval = proportion("acc", 29, 100).interval.value();
  EXPECT_NEAR(interval.low, 0.210148, 1e-5);
  EXPECT_NEAR(interval.high, 0.385389, 1e-5);
  EXPECT_NEAR(proportion("acc", 0, 5).interval->low, 0, 1e-12);
}

TEST(Statistics, EqualSizesGiveStudentsIntervalOfTheMean) {
  const std::vector<double> amounts = {2, 4, 4, 5, 7, 9, 11, 6};
  const Figure figure = ratio("loss", amounts, std::vector<double>(8, 2));
  EXPECT_EQ(figure.value, 3);
  EXPECT_NEAR(figure.interval->high, 4.2238, 1e-3);
  EXPECT_FALSE(ratio("loss", std::span(amounts).first(1), std::vector<double>{1}).interval);
}

TEST(HarnessText, FollowsPython) {
  EXPECT_EQ(capitalized("élan Of NASA"), "Élan of nasa");
  EXPECT_EQ(capitalized(""), "");
  EXPECT_EQ(without_markup(" [header] How [title] Boil [a[b] it.   Go [open\n] "),
            " How. Boil it.  Go [open\n]");
  EXPECT_EQ(count_characters("naïve 😀"), 7);
}

TEST(HellaSwagRecord, SplitsOffTheUnfinishedSentence) {
  for (const auto& [ctx, ctx_b] :
       {std::pair{"A man sits. He waves! the man", "the man"}, {"A man sits.", ""}, {"he", ""}}) {
    HellaSwagRecord record{.ctx = ctx};
    record.split_context();
    EXPECT_EQ(record.ctx_b, ctx_b);
    EXPECT_EQ(record.ctx_a + (record.ctx_b.empty() ? "" : " " + record.ctx_b), ctx);
  }
}

TEST(HellaSwagReport, NormalisesByTokensOrCharactersAndGivesTiesToTheEarliest) {
  const Tokenizer tokenizer(byte_vocabulary());
  const auto figures = [&](HellaSwag::Variant variant, int64_t label) {
    HellaSwag task(variant, 64);
    task.add({.ctx = "x", .endings = {"a", "éé", "abc", "b"}, .label = label, .ctx_a = "x"}, tokenizer);
    const Report report =
        task.report(std::vector<Outcome>{{.loss = 3}, {.loss = 5}, {.loss = 6}, {.loss = 3}});
    return std::pair(report.figures[0].value, report.figures[1].value);
  };
  EXPECT_EQ(figures(HellaSwag::Variant::nanogpt, 0), std::pair(1.0, 0.0));
  EXPECT_EQ(figures(HellaSwag::Variant::nanogpt, 1), std::pair(0.0, 1.0));
  EXPECT_EQ(figures(HellaSwag::Variant::harness, 2), std::pair(0.0, 1.0));
}

TEST(CloseCalls, AreTheItemsThatRoundingCouldTipByEitherMeasure) {
  const Tokenizer tokenizer(byte_vocabulary());
  HellaSwag task(HellaSwag::Variant::nanogpt, 64);
  std::vector<Outcome> outcomes;
  for (const double rival : {9.0, 3.001, 9.0, 5.999}) {
    task.add({.ctx = "x", .endings = {"a", "abc", "b", "c"}}, tokenizer);
    outcomes.insert(outcomes.end(), {{2, 3}, {4, rival}, {2, 20}, {2, 20}});
  }
  EXPECT_EQ(CloseCalls(task, outcomes, Precision::fp32).items(), 0);
  const CloseCalls close_calls(task, outcomes, Precision::int16);
  ASSERT_EQ(close_calls.items(), 2);
  close_calls.settle(std::vector<Outcome>(8, {.loss = -1}), outcomes);
  for (size_t i = 0; i < outcomes.size(); ++i) EXPECT_EQ(outcomes[i].loss == -1, i / 4 % 2 == 1) << i;
}

}  // namespace
}  // namespace gptsmith
