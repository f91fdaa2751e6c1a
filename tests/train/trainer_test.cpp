#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "formats/tensor_names.h"
#include "support/compare.h"
#include "support/small_run.h"

namespace gptsmith::test {
namespace {

TEST(Trainer, RecomputationThreadsAndHeadChunksChangeNoBit) {
  StepConfig shape = small_shape();
  shape.update.dropout = 0.1;
  shape.int8_forward = true;
  for (const Precision precision : {Precision::fp32, Precision::int16, Precision::bf16, Precision::int8}) {
    const auto expected = SmallRun(shape, layout_of(shape, 8), {.precision = precision}).train(10);
    for (const char* policy : {"selective", "full", "sqrt", "full,inputs:3", "none,inputs,selective,full"}) {
      EXPECT_EQ(SmallRun(shape, layout_of(shape, 8, policy), {.precision = precision}).train(10), expected)
          << policy;
    }
    MemoryLayout whole_head = layout_of(shape, 8);
    whole_head.head_rows = 3 * kHeadGranule;
    EXPECT_EQ(SmallRun(shape, whole_head, {.threads = 3, .precision = precision}).train(10), expected);
  }
}

TEST(Trainer, LlamaAndQwenKeepTheirBitsInThePlannedArena) {
  for (const Architecture architecture : {Architecture::llama, Architecture::qwen2, Architecture::qwen3}) {
    const StepConfig shape{
        .model = awkward({.layers = 3, .heads = 1, .width = 24, .context = 300, .vocab = 65}, architecture),
        .context = 300,
        .windows = 2,
        .seed = 7,
        .update = {.dropout = 0.1}};
    for (const Precision precision : {Precision::fp32, Precision::int16, Precision::bf16, Precision::int8}) {
      const auto expected =
          SmallRun(shape, layout_of(shape, 1), {.precision = precision, .trains = true}).train(2);
      for (int threads = 1; const char* policy : {"selective", "full", "full,inputs:2"}) {
        MemoryLayout layout = layout_of(shape, 1, policy);
        layout.packs_weights = precision == Precision::int8;
        SmallRun run(shape, layout, {.threads = ++threads, .precision = precision, .trains = true});
        EXPECT_EQ(run.train(2), expected)
            << name_of(architecture) << ' ' << name_of(precision) << ' ' << policy;
        EXPECT_EQ(run.arena_peak(), run.plan().footprint.activation_bytes);
      }
    }
  }
}

// From 128 tokens on, attention may multiply in int16, and past 256 it has several blocks to share out.
TEST(Trainer, LongWindowsKeepTheirBitsToo) {
  const StepConfig shape{.model = {.layers = 2, .heads = 1, .width = 40, .context = 300, .vocab = 65},
                         .context = 300,
                         .windows = 1,
                         .seed = 7};
  for (const Precision precision : {Precision::int16, Precision::bf16, Precision::int8}) {
    EXPECT_EQ(SmallRun(shape, layout_of(shape, 1, "full"), {.threads = 5, .precision = precision}).train(3),
              SmallRun(shape, layout_of(shape, 1), {.precision = precision}).train(3));
  }
}

// The weights are the shared factor of some of these products, and the bands of others.
TEST(Trainer, PackedWeightsChangeNoBitAndLieInThePlannedArena) {
  StepConfig shape{.model = {.layers = 1, .heads = 2, .width = 72, .context = 130, .vocab = 8300},
                   .context = 130,
                   .windows = 2,
                   .seed = 7};
  MemoryLayout packing = layout_of(shape, 1, "full");
  packing.packs_weights = true;
  for (const std::string& kernels : cpu::available_kernels()) {
    for (const bool int8_forward : {false, true}) {
      shape.int8_forward = int8_forward;
      SmallRun packed(shape, packing,
                      {.threads = 3, .precision = Precision::int8, .kernels = kernels, .trains = true});
      SmallRun plain(shape, layout_of(shape, 1),
                     {.precision = Precision::int8, .kernels = kernels, .trains = true});
      EXPECT_EQ(packed.train(2), plain.train(2)) << kernels << " " << int8_forward;
      EXPECT_EQ(packed.arena_peak(), packed.plan().footprint.activation_bytes);
    }
  }
}

// Most windows score little, and one micro-batch nothing.
TEST(Trainer, Int8IsNearFp32AndItsForwardPassInt16UnlessAsked) {
  StepConfig shape = small_shape();
  const auto run_in = [&](Precision precision) {
    SmallRun run(shape, layout_of(shape, 2), {.precision = precision, .trains = true});
    run.scored = [](int64_t row) { return row < 2 ? 0 : row * row; };
    const double loss = run.compute(0).loss;
    return std::pair(loss, run.gradients());
  };
  const auto [exact_loss, exact] = run_in(Precision::fp32);
  const auto [fine_loss, fine] = run_in(Precision::int8);
  shape.int8_forward = true;
  const auto [coarse_loss, coarse] = run_in(Precision::int8);
  const auto error_of = [&exact = exact](const std::vector<float>& actual) {
    const auto squared_gap = [](double a, double b) { return (a - b) * (a - b); };
    return std::sqrt(
        std::inner_product(actual.begin(), actual.end(), exact.begin(), 0.0, std::plus(), squared_gap) /
        std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0));
  };
  EXPECT_NEAR(fine_loss, exact_loss, 1e-5);
  EXPECT_NEAR(coarse_loss, exact_loss, 1e-3);
  EXPECT_NE(coarse_loss, fine_loss);
  EXPECT_LT(error_of(fine), error_of(coarse));
  EXPECT_LT(error_of(coarse), 0.03);
}

TEST(Trainer, MicroBatchesAndLanesGiveOneGradientUnderUnevenMasks) {
  StepConfig shape = small_shape();
  shape.update.dropout = 0.1;
  const auto scored = [](int64_t row) {
    return row < 2 ? 0 : row * row;
  };  // The first two rows score nothing.
  SmallRun whole(shape, layout_of(shape, 8));
  whole.scored = scored;
  const StepStats expected = whole.compute(0);
  ASSERT_EQ(expected.scored_tokens, 4 + 9 + 16 + 25 + 36 + 49);
  EXPECT_NEAR(expected.loss, std::log(65), 0.05);

  for (const auto& [micro_batch, lanes] : {std::pair{2, 1}, {3, 1}, {1, 8}, {2, 3}}) {
    shape.lanes = lanes;
    SmallRun split(shape, layout_of(shape, micro_batch));
    split.scored = scored;
    const StepStats actual = split.compute(0);
    EXPECT_NEAR(actual.loss, expected.loss, 1e-6);
    EXPECT_NEAR(actual.norm / expected.norm, 1, 1e-5);
    EXPECT_EQ(compare(split.gradients(), whole.gradients(), 1e-5).failure, "") << micro_batch << " " << lanes;
  }
}

// The slope of the reported loss along the gradient is the reported norm. This covers the whole backward
// pass, with dropout, and the correction for unscored tokens.
TEST(Trainer, TheGradientIsTheSlopeOfTheLoss) {
  StepConfig shape = small_shape();
  shape.update.dropout = 0.3;
  SmallRun run(shape, layout_of(shape, 3, "full"));
  run.scored = [](int64_t row) { return 3 * row; };
  EXPECT_NEAR(run.slope_over_norm(), 1, 1e-3);
}

TEST(Trainer, AStepWithNothingScoredChangesNothing) {
  SmallRun run(small_shape(), layout_of(small_shape(), 4));
  run.scored = [](int64_t) { return 0; };
  const std::vector<float> before = run.weights();
  EXPECT_EQ(run.compute(0).loss, 0);
  EXPECT_EQ(run.train(1), before);
  EXPECT_EQ(run.trainer().optimizer().updates(), 0);
}

TEST(Trainer, ClippingScalesTheGradientToTheLimit) {
  StepConfig shape = small_shape();
  shape.update.clip = 0.01;
  SmallRun run(shape, layout_of(shape, 8));
  run.scored = [](int64_t row) { return row; };
  ASSERT_GT(run.compute(0).norm, 0.1);
  run.train(1);
  double squares = 0;
  for (const StateRange& range : run.trainer().optimizer().state()) {
    if (range.state != "first_moment") continue;
    for (const double value : floats_of(range.values)) squares += value * value;
  }
  EXPECT_NEAR(std::sqrt(squares), 0.1 * 0.01, 1e-7);
}

TEST(Trainer, OnlyMatricesDecay) {
  StepConfig shape = small_shape();
  SmallRun decaying(shape, layout_of(shape, 8));
  shape.update.weight_decay = 0;
  const std::vector<float> with = decaying.train(1);
  const std::vector<float> without = SmallRun(shape, layout_of(shape, 8)).train(1);
  for (const ParameterInfo& info : decaying.trainer().weights().table().entries()) {
    const bool is_same =
        std::equal(&with[info.offset], &with[info.offset + info.count()], &without[info.offset]);
    EXPECT_EQ(is_same, !info.is_matrix()) << stored_name(Architecture::gpt2, info);
  }
}

TEST(Trainer, InitialValuesAreGpt2s) {
  const StepConfig shape{.model = {.layers = 8, .heads = 2, .width = 64, .context = 64, .vocab = 65},
                         .context = 64};
  SmallRun run(shape, layout_of(shape, 1));
  const std::vector<float> weights = run.weights();
  int64_t count = 0;
  for (const ParameterInfo& info : run.trainer().weights().table().entries()) {
    const float* const first = &weights[info.offset];
    const double squares = std::inner_product(first, first + info.count(), first, 0.0);
    double expected = stored_name(Architecture::gpt2, info).find("ln_") != std::string::npos &&
                              stored_name(Architecture::gpt2, info).ends_with("weight")
                          ? 1
                          : 0;
    if (info.rows > 1)
      expected =
          stored_name(Architecture::gpt2, info).ends_with("c_proj.weight") ? 0.02 / std::sqrt(2 * 8) : 0.02;
    EXPECT_NEAR(std::sqrt(squares / static_cast<double>(info.count())), expected, 0.04 * expected)
        << stored_name(Architecture::gpt2, info);
    count += info.count();
  }
  EXPECT_EQ(count, parameter_count(shape.model));
}

TEST(Trainer, OddShapesLearnOneBatchByHeart) {
  for (const auto& [window, width] : {std::pair{1, 96}, {63, 40}, {65, 96}}) {
    const StepConfig shape{.model = {.layers = 1, .heads = 4, .width = width, .context = 65, .vocab = 65},
                           .context = window};
    SmallRun run(shape, layout_of(shape, 1));
    for (int64_t step = 0; step < 80; ++step) run.trainer().apply(run.compute(0), step, 1e-2);
    EXPECT_LT(run.compute(0).loss, 0.05) << window;
  }
}

TEST(Trainer, TheStepUsesExactlyThePlannedArena) {
  StepConfig shape = small_shape();
  shape.lanes = 3;
  for (const char* policy : {"none", "selective", "full", "sqrt"}) {
    SmallRun run(shape, layout_of(shape, 2, policy));
    run.train(1);
    EXPECT_EQ(run.arena_peak(), run.plan().footprint.activation_bytes) << policy;
  }
}

}  // namespace
}  // namespace gptsmith::test
