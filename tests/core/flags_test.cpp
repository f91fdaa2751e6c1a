#include "core/flags.h"

#include <gtest/gtest.h>

#include "core/error.h"

namespace gptsmith {
namespace {

class FlagsTest : public testing::Test {
 protected:
  enum class Shape : uint8_t { cosine, linear };

  FlagsTest() {
    flags.count("steps", steps, "").at_least(1);
    flags.count("tokens", tokens, "");
    flags.number("rate", rate, "").between(0, 1);
    flags.choice("schedule", shape, {"cosine", "linear"}, "");
    flags.exclusive({"steps", "tokens"});
  }

  // The refusal, if there is one.
  std::string set(std::string_view name, std::string value,
                  Flag::Source source = Flag::Source::command_line) {
    try {
      flags.set(name, std::vector{std::move(value)}, source);
      return "";
    } catch (const InputError& error) {
      return error.what();
    }
  }

  std::optional<int64_t> steps;
  std::optional<int64_t> tokens;
  double rate = 0.5;
  Shape shape = Shape::cosine;
  Flags flags;
};

TEST_F(FlagsTest, ValuesReachTheirVariablesAndPrintBackExactly) {
  EXPECT_EQ(set("steps", "2k") + set("rate", "0.30000000000000004") + set("schedule", "linear"), "");
  EXPECT_EQ(steps, 2000);
  EXPECT_EQ(shape, Shape::linear);
  EXPECT_EQ(flags.at("rate").values().at(0), "0.30000000000000004");
  EXPECT_TRUE(flags.at("tokens").values().empty());
}

TEST_F(FlagsTest, TheCommandLineBeatsAFileAndItsRivals) {
  EXPECT_EQ(set("steps", "5"), "");
  EXPECT_EQ(set("steps", "6", Flag::Source::file) + set("tokens", "7", Flag::Source::file), "");
  EXPECT_EQ(steps, 5);
  EXPECT_FALSE(tokens);
  EXPECT_NE(set("tokens", "7").find("not both"), std::string::npos);
}

TEST_F(FlagsTest, RefusalsNameTheFlagAndTheRemedy) {
  EXPECT_NE(set("stpes", "1").find("did you mean --steps?"), std::string::npos);
  EXPECT_TRUE(set("steps", "0").starts_with("--steps: 0"));
  EXPECT_TRUE(set("rate", "2").starts_with("--rate: 2"));
  EXPECT_NE(set("schedule", "wavy").find("cosine, linear"), std::string::npos);
  EXPECT_EQ(set("zebra", "1").find("did you mean"), std::string::npos);
}

}  // namespace
}  // namespace gptsmith
