#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "support/compare.h"
#include "support/small_run.h"
#include "train/token_sampler.h"

namespace gptsmith::test {
namespace {

StepConfig sampled_shape() {
  return {.model = awkward({.layers = 2, .heads = 1, .width = 64, .context = 70, .vocab = 1500},
                           Architecture::qwen3),
          .context = 70,
          .windows = 8,
          .seed = 7,
          .update = {.embedding_rate_scale = 3,
                     .embedding_update = EmbeddingUpdate::lazy,
                     .sampled_softmax = 128},
          .int8_forward = true};
}

TEST(TokenSampler, CommonTokensAreAlwaysThereAndEachCountsOnceOnAverage) {
  constexpr int64_t kSteps = 4000;
  std::vector<int64_t> counts(500);
  for (int64_t rank = 0; rank < 400; ++rank) counts[rank * 7 % 500] = 10000 / (rank + 1);
  const TokenSampler sampler(counts, 128, 1);
  std::vector<double> weights(counts.size());
  for (int64_t step = 0; step < kSteps; ++step) {
    const TokenSample sample = sampler.draw(step);
    ASSERT_EQ(sample.tokens.size(), 128);
    ASSERT_EQ(std::ranges::adjacent_find(sample.tokens, std::greater_equal()), sample.tokens.end());
    ASSERT_EQ(std::pair(sample.tokens[0], sample.log_weights[0]), std::pair(0, 0.0F));
    for (size_t i = 0; i < 128; ++i) weights[sample.tokens[i]] += std::exp(sample.log_weights[i]) / kSteps;
  }
  for (const double weight : weights) EXPECT_NEAR(weight, 1, 0.15);
  EXPECT_NE(TokenSampler(counts, 128, 2).draw(0).tokens, sampler.draw(0).tokens);
}

TEST(TokenSampler, TheSizeIsExactWhateverTheCounts) {
  for (const int64_t vocab : {65, 1000, 1 << 20}) {
    for (const int64_t used : {0, 1, 63, 64, 65}) {
      std::vector<int64_t> counts(vocab);
      std::fill_n(counts.begin(), used, 1 << 21);
      for (const int64_t step : {0, 1, 999'999'999})
        EXPECT_EQ(TokenSampler(counts, 64, 3).draw(step).tokens.size(), 64) << vocab << ' ' << used;
    }
  }
}

TEST(SampledSoftmax, ItsLossIsNearTheWholeOneAndItsGradientIsItsSlope) {
  for (const bool is_tied : {false, true}) {
    StepConfig shape = sampled_shape();
    shape.model.has_tied_head = is_tied;
    SmallRun run(shape, layout_of(shape, 3));
    run.scored = [](int64_t row) { return 9 * row; };
    EXPECT_NEAR(run.slope_over_norm(), 1, 2e-3);
    shape.update.sampled_softmax.reset();
    SmallRun whole(shape, layout_of(shape, 3));
    whole.scored = run.scored;
    EXPECT_NEAR(run.compute(0).loss, whole.compute(0).loss, 0.02);
  }
}

TEST(SampledSoftmax, MicroBatchesAndLanesGiveOneGradient) {
  StepConfig shape = sampled_shape();
  SmallRun whole(shape, layout_of(shape, 8));
  const double loss = whole.compute(3).loss;
  shape.lanes = 3;
  SmallRun split(shape, layout_of(shape, 2));
  EXPECT_NEAR(split.compute(3).loss, loss, 1e-6);
  EXPECT_EQ(compare(split.gradients(), whole.gradients(), 1e-5).failure, "");
}

TEST(SampledSoftmax, ItKeepsItsBitsInThePlannedArena) {
  const StepConfig shape = sampled_shape();
  for (const Precision precision : {Precision::fp32, Precision::int16, Precision::bf16, Precision::int8}) {
    MemoryLayout layout = layout_of(shape, 5, "full");
    layout.head_rows = 2 * kHeadGranule;
    layout.packs_weights = precision == Precision::int8;
    SmallRun run(shape, layout, {.threads = 3, .precision = precision, .trains = true});
    EXPECT_EQ(run.train(3),
              SmallRun(shape, layout_of(shape, 5), {.precision = precision, .trains = true}).train(3));
    EXPECT_EQ(run.arena_peak(), run.plan().footprint.activation_bytes);
  }
}

// A first step of Adam moves each weight that has a gradient by its rate.
TEST(EmbeddingUpdate, UsedRowsMoveAtTheirRateAndTheOthersStay) {
  const StepConfig shape = sampled_shape();
  SmallRun run(shape, layout_of(shape, 8));
  const std::vector<float> before = run.weights();
  const std::vector<float> after = run.train(1);
  for (const ParameterInfo& table : run.trainer().weights().table().entries()) {
    if (table.kind != ParameterKind::embedding) continue;
    int64_t unmoved = 0;
    float farthest = 0;
    for (int64_t i = table.offset; i < table.offset + table.count(); ++i) {
      unmoved += after[i] == before[i] ? 1 : 0;
      farthest = std::max(farthest, std::abs(after[i] - before[i]));
    }
    EXPECT_GT(unmoved, table.count() / 2);
    EXPECT_NEAR(farthest, table.role == ParameterRole::head ? 1e-3 : 3e-3, 2e-5);
  }
}

}  // namespace
}  // namespace gptsmith::test
