#include "model/transformer.h"

#include <gtest/gtest.h>

#include <map>

#include "formats/sizes.h"
#include "ops/cost.h"
#include "support/tiny_model.h"

namespace gptsmith::test {
namespace {

TEST(ParameterTable, GivesThePublishedCounts) {
  EXPECT_EQ(parameter_count(named_size("gpt2")), 124'439'808);
  EXPECT_EQ(parameter_count(named_size("gpt2-xl")), 1'557'611'200);
}

TEST(ParameterTable, CoversItsBufferOnceWithMatricesFirstInEachGroup) {
  const ParameterTable table =
      parameter_table({.layers = 3, .heads = 2, .width = 10, .context = 7, .vocab = 65});
  ParameterInfo last;
  for (const ParameterInfo& parameter : table.entries()) {
    EXPECT_EQ(parameter.offset, last.end);
    EXPECT_GE(parameter.end - parameter.offset, parameter.padded_rows * parameter.columns);
    EXPECT_LE(parameter.end, table.groups()[parameter.group].end);
    EXPECT_TRUE(parameter.group > last.group || parameter.kind >= last.kind);
    last = parameter;
  }
  EXPECT_EQ(last.end, table.size());
}

// Rehearses a forward and backward pass of one sequence, with the head's products.
Cost cost_of_pass(const ModelConfig& config, const RecomputePolicy& policy) {
  return rehearse(ReferenceBackend().traits(),
                  [&](Backend& backend, Arena& arena) {
                    const Weights weights(backend, config);
                    const Model model = weights.model(backend, arena);
                    const GradientViews gradients = weights.table().gradient_views(weights.master());
                    const Batch batch = Batch::blank(1, config.context);
                    const DeviceBatch on_device(backend, arena, batch);
                    Pass pass(model.context(), on_device, {.gradients = &gradients});
                    Tape tape(model.transformer().blocks(), policy);
                    const Buffer hidden = model.transformer().forward(pass, tape);
                    const Buffer losses = arena.take(DType::f32, batch.size(), 1);
                    Buffer d_hidden = model.transformer().head().cross_entropy_backward(
                        pass, {.hidden = hidden, .targets = on_device.targets, .losses = losses}, 1);
                    model.transformer().backward(pass, tape, std::move(d_hidden), [](int64_t) {});
                  })
      .cost;
}

constexpr ModelConfig kCountedShape{.layers = 3, .heads = 2, .width = 64, .context = 32, .vocab = 100};

// The operations count a little more: the diagonal of attention, and the scores that its backward rebuilds.
TEST(Transformer, TheTablesFlopsAreThoseOfItsOperations) {
  const double counted = cost_of_pass(kCountedShape, RecomputePolicy(3, Recompute::none)).flops;
  const double attention = 3 * 32 * 64.0;
  EXPECT_EQ(counted - 3.5 * 2 * 33 * attention,
            32 * (Transformer(kCountedShape).training_flops_per_token(32) - 6 * attention));
}

TEST(Tape, RecomputesOnlyWhatWasDropped) {
  using enum Recompute;
  const auto extra = [](const RecomputePolicy& policy) {
    return cost_of_pass(kCountedShape, policy).flops - cost_of_pass(kCountedShape, {none, none, none}).flops;
  };
  const double last_product = 2 * 32 * 256 * 64;
  const double block = 2 * 32 * 12 * 64 * 64 + 2 * 32 * 33 * 64;
  EXPECT_EQ(extra({selective, selective, selective}), 0);
  EXPECT_EQ(extra({full, none, none}), block - last_product);
  EXPECT_EQ(extra({none, full, input_too}), 3 * block - 2 * last_product);
}

}  // namespace
}  // namespace gptsmith::test
