#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <regex>

#include "checkpoint/run_folder.h"
#include "report/chart.h"
#include "report/run_history.h"
#include "report/start_record.h"
#include "support/temporary_folder.h"

namespace gptsmith::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Curve, StaysSmallAndKeepsTheMeanAndASpike) {
  Curve curve;
  for (int64_t step = 1; step <= 100'000; ++step) curve.add(step, step == 77'777 ? 1001 : 1);
  EXPECT_LE(curve.points().size(), Curve::kMostPoints);
  Curve::Point all = curve.points().front();
  for (const Curve::Point& point : std::span(curve.points()).subspan(1)) all.include(point);
  EXPECT_EQ(all.count, 100'000);
  EXPECT_NEAR(all.value, 1.01, 1e-9);
  EXPECT_NEAR(std::ranges::max(curve.points(), {}, &Curve::Point::most).step, 77'777, 128);
  EXPECT_EQ(all.most, 1001);
}

TEST(RunHistory, KeepsEvenlySpacedSamplesAndTheLast) {
  RunHistory history;
  for (int64_t step = 0; step <= 1000; ++step) history.add({.step = step, .samples = {"text"}});
  const auto& kept = history.samplings();
  ASSERT_GE(kept.size(), RunHistory::kMostSamplings / 2);
  ASSERT_LE(kept.size(), RunHistory::kMostSamplings);
  for (int64_t i = 0; i + 1 < std::ssize(kept); ++i) EXPECT_EQ(kept[i].step, i * kept[1].step);
  EXPECT_EQ(kept.back().step, 1000);
}

TEST(Markup, EscapesTextButNotMarkup) {
  const Markup inner = Markup::format("<b>{}</b>", "<i a=\"'&\x1b");
  EXPECT_EQ(Markup::format("{}{:.1f}", inner, 2.0).text(), R"(<b>&#60;i a=&#34;&#39;&#38;\x1b</b>2.0)");
}

TEST(Chart, DrawsAnyValuesWithFiniteCoordinates) {
  for (const std::vector<double>& values : std::vector<std::vector<double>>{
           {0}, {3}, {0, 0}, {-1, 1e99}, {1e-300, 1}, {1e-90, 1e90}, {1, 1 + 1e-15}, {2, NAN}}) {
    Curve curve;
    for (int64_t step = 0; const double value : values) curve.add(step++, value);
    const std::string svg = draw({.is_logarithmic = true, .series = {{&curve}}}).text();
    EXPECT_THAT(svg, testing::AllOf(HasSubstr("<polyline"), Not(HasSubstr("nan")), Not(HasSubstr("inf"))));
  }
}

TEST(Chart, SmoothingRemovesNoiseAndDoesNotMoveASlope) {
  Curve line;
  Curve noisy;
  for (int64_t step = 0; step < 400; ++step) {
    line.add(step, static_cast<double>(400 - step));
    noisy.add(step, step % 2 == 0 ? 2 : 4);
  }
  for (size_t i = 0; const double value : smoothed(line)) EXPECT_NEAR(value, line.points()[i++].value, 1e-9);
  EXPECT_NEAR(smoothed(noisy).at(200), 3, 0.1);
  EXPECT_NEAR(smoothed(noisy).back(), 3, 0.3);
}

TEST(StartRecords, SurviveALineThatACrashCut) {
  const TemporaryFolder run;
  run.write(kStartsFile, R"({"version":1,"ti)");
  append_start_record(run.path(), {.step = 7, .command = {"train", "a b"}, .memory = {{"weights", 64}}});
  const std::vector<StartRecord> records = read_start_records(run.path());
  ASSERT_EQ(records.size(), 1);
  EXPECT_EQ(records[0].step, 7);
  EXPECT_THAT(records[0].command, testing::ElementsAre("train", "a b"));
}

}  // namespace
}  // namespace gptsmith::test
