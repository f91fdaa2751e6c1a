#include "plan/planner.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "backend/cuda/cuda_backend.h"
#include "core/error.h"
#include "formats/sizes.h"
#include "support/small_run.h"

namespace gptsmith::test {
namespace {

// Every assignment of the four levels to the layers, with every micro-batch and head chunk on offer.
std::vector<MemoryPlan> every_plan(MemoryEstimator& estimator) {
  const int64_t layers = estimator.config().model.layers;
  std::vector<MemoryPlan> plans;
  for (const int64_t micro_batch : micro_batch_choices(estimator, {})) {
    for (const int64_t head_rows : head_row_choices(estimator, {}, micro_batch)) {
      for (int64_t code = 0; code < 1 << (2 * layers); ++code) {
        RecomputePolicy policy;
        for (int64_t layer = 0; layer < layers; ++layer)
          policy.push_back(static_cast<Recompute>(code >> (2 * layer) & 3));
        if (policy[0] != Recompute::input_too)
          plans.push_back(estimator.measure({micro_batch, head_rows, policy}));
      }
    }
  }
  return plans;
}

TEST(Planner, FindsWhatBruteForceFinds) {
  const Traits on_cpu = cpu::traits({.precision = Precision::fp32});
  const Traits on_gpu = cuda::traits({.precision = Precision::bf16});
  for (const auto& [traits, layers, vocab] : {std::tuple{on_cpu, 5, 65},
                                              {on_cpu, 4, 9000},
                                              {on_gpu, 4, 1000},
                                              {on_cpu, 1, 65},
                                              {on_cpu, 2, 2000},
                                              {on_gpu, 6, 65},
                                              {on_cpu, 6, 1500},
                                              {on_cpu, 6, 4000}}) {
    MemoryEstimator estimator(traits, {.model = {layers, 4, 256, 256, vocab}, .context = 256, .windows = 3},
                              1);
    std::vector<MemoryPlan> plans = every_plan(estimator);
    std::sort(plans.begin(), plans.end(), [](const auto& a, const auto& b) {
      return std::pair(a.needed_bytes(), a.work) < std::pair(b.needed_bytes(), b.work);
    });
    EXPECT_EQ(leanest_plan(estimator, {}).needed_bytes(), plans[0].needed_bytes());
    EXPECT_FALSE(best_plan(estimator, {}, plans[0].needed_bytes() - 1));

    double least_work = std::numeric_limits<double>::infinity();
    for (const MemoryPlan& plan : plans) {
      if (plan.work >= least_work) continue;
      least_work = plan.work;  // So this plan is the best there is for a budget of just its size.
      const MemoryPlan found = best_plan(estimator, {}, plan.needed_bytes()).value_or(MemoryPlan());
      EXPECT_LE(found.needed_bytes(), plan.needed_bytes());
      EXPECT_NEAR(found.work / plan.work, 1, 1e-12)
          << policy_text(found.layout.recompute) << " x" << found.layout.micro_batch << " against "
          << policy_text(plan.layout.recompute) << " x" << plan.layout.micro_batch << ", vocabulary "
          << vocab;
    }
  }
}

TEST(Planner, KeepsWhatTheUserFixed) {
  MemoryEstimator estimator(cpu::traits({}), small_shape(), 1);
  const RecomputePolicy full = parse_policy("full", 4);
  const MemoryLayout layout =
      best_plan(estimator, {.micro_batch = 3, .head_rows = 512, .recompute = full}, kGiB).value().layout;
  EXPECT_EQ(layout.micro_batch, 3);
  EXPECT_EQ(layout.head_rows, 512);
  EXPECT_EQ(layout.recompute, full);
}

TEST(Planner, PacksWeightsOnlyIfTheyAreUsedAgainAndMemoryIsLeft) {
  MemoryEstimator estimator(cpu::traits({.precision = Precision::int8, .trains = true}), small_shape(), 1);
  const auto plan_for = [&](int64_t micro_batch, int64_t budget) {
    return best_plan(estimator, {.micro_batch = micro_batch}, budget).value();
  };
  const MemoryPlan roomy = plan_for(2, kGiB);
  const MemoryPlan tight = plan_for(2, roomy.needed_bytes() - 1);
  EXPECT_TRUE(roomy.layout.packs_weights);
  EXPECT_FALSE(tight.layout.packs_weights);
  EXPECT_EQ(tight.layout.recompute, roomy.layout.recompute);
  EXPECT_FALSE(plan_for(8, kGiB).layout.packs_weights);
}

TEST(Planner, SquareRootMemoryGrowsWithTheRootOfDepth) {
  const auto inputs_held = [](int64_t layers) {
    const StepConfig shape{.model = {layers, 4, 256, 256, 64}, .context = 256};
    const MemoryPlan plan = MemoryEstimator(cpu::traits({.precision = Precision::fp32}), shape, 1)
                                .measure(layout_of(shape, 1, "sqrt"));
    return plan.activation_bytes / (256 * 256 * 4) - 16;  // In block inputs, without the one block in full.
  };
  for (const int64_t root : {4, 8, 16}) EXPECT_LE(inputs_held(root * root), 3 * root / 2 + 2) << root;
}

TEST(Planner, TheLargestMicroBatchFitsAndOneMoreDoesNot) {
  StepConfig shape{.model = named_size("gpt2"), .context = 1024};
  const Traits traits = cpu::traits({});
  const int64_t largest = largest_micro_batch(traits, shape, 1, {}, layout_of(shape, 1), 8 * kGiB);
  for (const int64_t rows : {largest, largest + 1}) {
    shape.windows = rows;
    EXPECT_EQ(MemoryEstimator(traits, shape, 1).measure(layout_of(shape, rows)).needed_bytes() <= 8 * kGiB,
              rows == largest);
  }
  EXPECT_EQ(largest_micro_batch(traits, shape, 1, {}, layout_of(shape, 1), kGiB), 0);
}

TEST(RecomputePolicy, ReadsBackWhatItWrites) {
  for (const char* text :
       {"none", "selective", "full", "sqrt", "full:3,selective:1,none:8", "full:1,inputs:11"}) {
    EXPECT_EQ(policy_text(parse_policy(text, 12)), text);
  }
  EXPECT_EQ(parse_policy("sqrt", 6), parse_policy("full,inputs:2,full,inputs,full", 6));
  for (const char* text : {"", "fast", "full:11", "full:9T", "inputs", "inputs,full:11", "full:x"}) {
    EXPECT_THROW(parse_policy(text, 12), InputError) << text;
  }
}

}  // namespace
}  // namespace gptsmith::test
