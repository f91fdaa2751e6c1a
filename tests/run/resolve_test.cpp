#include "run/resolve.h"

#include <gtest/gtest.h>

#include "backend/cpu/cpu_backend.h"
#include "run/stored_settings.h"

namespace gptsmith {
namespace {

TEST(Resolve, TenBillionTokensGiveTheReferenceRecipe) {
  const RunConfig config = resolve({.step = {.model = {.size = "gpt2"}}},
                                   {{.train_tokens = 10'000'000'000}, {.traits = cpu::traits({})}});
  EXPECT_EQ(config.step.tokens(), 524288);
  EXPECT_EQ(config.schedule.steps, 19073);
  EXPECT_EQ(config.schedule.warmup, 715);
  EXPECT_EQ(config.schedule.peak, 6e-4);
  EXPECT_EQ(config.schedule.floor, 6e-5);
  EXPECT_EQ(config.watch.eval_every, 250);
}

RunConfig picked_for(int64_t tokens, int threads, const RunRequest& request = {}) {
  return resolve(request, {{256, tokens}, {.traits = cpu::traits({}), .threads = threads}});
}

TEST(Resolve, TheModelGrowsWithTheDataAndTheMachine) {
  const auto parameters = [](int64_t tokens, int threads) {
    return parameter_count(picked_for(tokens, threads).step.model);
  };
  EXPECT_LT(parameters(10'000, 64), parameters(100'000'000, 2));
  EXPECT_LT(parameters(100'000'000, 2), parameters(100'000'000, 64));
}

TEST(Resolve, TheSettledRequestGivesTheSameRunOnAnotherMachine) {
  const RunConfig here = picked_for(100'000'000, 2);
  EXPECT_EQ(settings_text(picked_for(100'000'000, 64, here.settled).settled), settings_text(here.settled));
}

TEST(Resolve, APickedQwen3GetsTheSpeedrunMethodsAndKeepsThem) {
  const auto resolved = [](const RunRequest& request, int threads) {
    return resolve(request, {{50257, 5'000'000}, {.traits = {.usual_flops = 1e11}, .threads = threads}});
  };
  const RunConfig config =
      resolved({.length = {.seconds = 120}, .step = {.model = {.architecture = Architecture::qwen3}}}, 2);
  EXPECT_EQ(std::tuple(config.step.model.layers, config.step.model.width, config.step.tokens()),
            std::tuple(3, 128, 2048));
  EXPECT_EQ(config.step.update.sampled_softmax, 2048);
  EXPECT_EQ(config.schedule.peak, 0.006);
  EXPECT_EQ(settings_text(resolved(config.settled, 64).settled), settings_text(config.settled));
}

TEST(RunRequest, EverySettingDeclaresItsEffect) {
  RunRequest request;
  SettingTable table;
  request.declare(table);
  for (const Setting& setting : table.all()) EXPECT_TRUE(setting.effect) << setting.name;
}

TEST(StoredSettings, FillWhatWasNotGivenAndShowOnlyChangesThatMatter) {
  const RunRequest stored = picked_for(1'000'000, 2, {.step = {.seed = 5, .update = {.clip = 3}}}).settled;
  const RunRequest merged = with_stored({.step = {.model = {.layers = 9}, .device = {.threads = 7}},
                                         .given = {.names = {"layers", "clip", "threads"}}},
                                        stored);
  EXPECT_EQ(merged.step.seed, 5);

  const std::vector<SettingChange> changes = changed_mathematics(stored, merged);
  ASSERT_EQ(changes.size(), 2);
  EXPECT_EQ(changes[0].describe(), "`clip` was 3 and is now 1");
  EXPECT_EQ(changes[0].effect, Effect::mathematics);
  EXPECT_EQ(changes[1].effect, Effect::fixed);
}

}  // namespace

}  // namespace gptsmith
