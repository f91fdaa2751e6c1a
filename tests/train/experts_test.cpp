#include <gtest/gtest.h>

#include <numeric>

#include "support/compare.h"
#include "support/small_run.h"

namespace gptsmith::test {
namespace {

StepConfig sparse_shape(int64_t experts = 5, int64_t context = 70) {
  StepConfig shape{.model = awkward({.layers = 3, .heads = 1, .width = 24, .context = context, .vocab = 65},
                                    Architecture::qwen3),
                   .context = context,
                   .windows = 4,
                   .seed = 7,
                   .update = {.dropout = 0.1},
                   .int8_forward = true};
  shape.model.experts = {.count = experts, .active = 2, .balance_weight = 0.5};
  return shape;
}

TEST(Experts, TheyKeepTheirBitsInThePlannedArena) {
  for (StepConfig shape : {sparse_shape(), sparse_shape(16, 2)}) {  // In the second, most experts are idle.
    shape.update.algorithm = shape.context == 2 ? Algorithm::muon : Algorithm::adamw;
    for (const Precision precision : {Precision::fp32, Precision::int16, Precision::bf16, Precision::int8}) {
      const auto expected =
          SmallRun(shape, layout_of(shape, 3), {.precision = precision, .trains = true}).train(3);
      for (int threads = 1; const char* policy : {"selective", "full", "full,inputs:2"}) {
        MemoryLayout layout = layout_of(shape, 3, policy);
        layout.packs_weights = precision == Precision::int8;
        SmallRun run(shape, layout, {.threads = ++threads, .precision = precision, .trains = true});
        EXPECT_EQ(run.train(3), expected) << name_of(precision) << ' ' << policy;
        EXPECT_EQ(run.arena_peak(), run.plan().footprint.activation_bytes);
      }
    }
  }
}

TEST(Experts, MicroBatchesAndLanesGiveOneGradientBalanceAndLoad) {
  for (StepConfig shape : {sparse_shape(), sparse_shape(16, 2)}) {
    const auto scored = [](int64_t row) { return row * row; };  // The first scores nothing.
    SmallRun whole(shape, layout_of(shape, 4));
    whole.scored = scored;
    const StepStats expected = whole.compute(1);
    ASSERT_EQ(expected.figures.at(0).first, "balance_loss");
    EXPECT_NEAR(expected.figures[0].second, 2, 0.2);
    EXPECT_EQ(std::reduce(expected.expert_load.begin(), expected.expert_load.end()),
              3 * 3 * 2 * shape.context);

    shape.lanes = 2;
    SmallRun split(shape, layout_of(shape, 1, "full"));
    split.scored = scored;
    split.compute(0);  // It leaves gradients behind for experts that are idle in the next.
    const StepStats actual = split.compute(1);
    EXPECT_NEAR(actual.figures[0].second, expected.figures[0].second, 1e-6);
    EXPECT_EQ(actual.expert_load, expected.expert_load);
    EXPECT_EQ(compare(split.gradients(), whole.gradients(), 1e-5).failure, "");
  }
}

// With all experts active, no choice can change, so the loss is smooth.
TEST(Experts, TheGradientIsTheSlopeOfTheLossThroughDropout) {
  StepConfig shape = sparse_shape(2);
  shape.update.dropout = 0.3;
  SmallRun run(shape, layout_of(shape, 3, "full"));
  EXPECT_NEAR(run.slope_over_norm(), 1, 2e-3);
}

TEST(Experts, MuonMovesOnlyThoseThatWereChosen) {
  StepConfig shape = sparse_shape(16, 2);
  shape.update.algorithm = Algorithm::muon;
  shape.update.weight_decay = 0;
  SmallRun run(shape, layout_of(shape, 4));
  const std::vector<float> before = run.train(3);
  const StepStats stats = run.compute(3);
  run.trainer().apply(stats, 3, 1e-3);
  const std::vector<float> after = run.weights();
  ASSERT_GT(std::ranges::count(stats.expert_load, 0), 0);
  for (const ParameterInfo& matrix : run.trainer().weights().table().entries()) {
    if (!matrix.expert) continue;
    EXPECT_EQ(std::equal(&before[matrix.offset], &before[matrix.end], &after[matrix.offset]),
              stats.expert_load[matrix.layer.value() * 16 + *matrix.expert] == 0);
  }
}

TEST(Experts, OnlyTheActiveOnesCountAsWork) {
  ModelConfig dense = sparse_shape().model;
  dense.experts.reset();
  dense.mlp_width *= 2;
  const int64_t routers = int64_t{3} * 5 * 24;
  EXPECT_EQ(active_parameter_count(sparse_shape().model), parameter_count(dense) + routers);
  EXPECT_EQ(sparse_shape().flops_per_token(), Transformer(dense).training_flops_per_token(70) + 6 * routers);
}

}  // namespace
}  // namespace gptsmith::test
