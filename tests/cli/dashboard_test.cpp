#include "cli/dashboard.h"

#include <gmock/gmock.h>

#include <regex>

namespace gptsmith {
namespace {

using testing::HasSubstr;

TEST(Dashboard, FitsEveryWidthAndShowsAllAtEighty) {
  RunHistory history;
  for (int64_t step = 1; step <= 5000; ++step)
    history.add({.step = step, .figures = {{"loss", 10 / std::sqrt(step)}, {"tokens_per_s", 550'000}}});
  history.add({.step = 5000, .figures = {{"val_loss", 0.25}}});
  const DashboardFacts facts{
      .steps = 20'000, .flops_per_token = 1e9, .peak_flops = 1.1e15, .memory_bytes = 20 * kGiB};
  for (int64_t columns = 1; columns <= 200; ++columns) {
    for (const std::string& line : dashboard_lines(facts, history, 1, columns)) {
      const std::string plain = std::regex_replace(line, std::regex("\x1b\\[[0-9]*m"), "");
      EXPECT_LT(std::ranges::count_if(plain, [](char c) { return (c & 0xC0) != 0x80; }), columns) << line;
    }
  }
  const auto [progress, health] = dashboard_lines(facts, history, 1, 80);
  EXPECT_THAT(progress,
              testing::AllOf(HasSubstr("==."), HasSubstr("25%  step 5,000/20,000  4 h 10 min left")));
  EXPECT_THAT(health, HasSubstr("validation 0.250  550,000 tokens/s  50% of peak"));
}

}  // namespace
}  // namespace gptsmith
