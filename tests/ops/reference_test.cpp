// The reference's backward operations against finite differences of its forward ones, all in fp64.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include "support/compare.h"
#include "support/matrix.h"
#include "support/reference_backend.h"

namespace gptsmith::test {
namespace {

class Reference : public testing::Test {
 protected:
  Tensor hold(Matrix matrix) {
    Matrix& held = matrices_.emplace_back(std::move(matrix));
    return {reinterpret_cast<std::byte*>(held.values.data()), DType::f64, held.rows, held.columns};
  }
  Tensor random(int64_t rows, int64_t columns) {
    return hold(random_matrix(rows, columns, matrices_.size()));
  }
  Tensor zeros(int64_t rows, int64_t columns) { return hold(Matrix(rows, columns)); }
  Tensor integers(std::vector<int32_t> values) {
    std::vector<int32_t>& held = integers_.emplace_back(std::move(values));
    return {reinterpret_cast<std::byte*>(held.data()), DType::i32, std::ssize(held), 1};
  }

  void run(const Operation& operation) { backend_.run(operation); }

  // The loss is the sum of d_out times `out`, which the forward operations write.
  struct Loss {
    std::vector<Operation> forward;
    ConstTensor out;
    ConstTensor d_out;
  };

  double value_of(const Loss& loss) {
    for (const Operation& operation : loss.forward) run(operation);
    const double* out = loss.out.as<double>();
    return std::inner_product(out, out + loss.out.count(), loss.d_out.as<double>(), 0.0);
  }

  std::string gradient_failure(const Loss& loss, const ConstTensor& variable, const ConstTensor& gradient) {
    constexpr double kNudge = 1e-5;
    std::vector<double> slopes;
    const auto holds_variable = [&](const Matrix& held) {
      return held.values.data() == variable.as<double>();
    };
    for (double& x : std::ranges::find_if(matrices_, holds_variable)->values) {
      const double original = x;
      x = original + kNudge;
      const double above = value_of(loss);
      x = original - kNudge;
      slopes.push_back((above - value_of(loss)) / (2 * kNudge));
      x = original;
    }
    return compare(load_matrix(gradient).values, slopes, 1e-6).failure;
  }

 private:
  ReferenceBackend backend_{DType::f64, DType::f64};
  std::deque<Matrix> matrices_;
  std::deque<std::vector<int32_t>> integers_;
};

TEST_F(Reference, EmbedGradients) {
  const Embed op{integers({4, 0, 4, 2}), integers({0, 1, 2, 0}), random(5, 3), random(3, 3), zeros(4, 3)};
  const EmbedBackward backward{op.tokens, op.positions, random(4, 3), zeros(5, 3), zeros(3, 3)};
  run(backward);
  const Loss loss{{op}, op.out, backward.d_out};
  EXPECT_EQ(gradient_failure(loss, op.token_table, backward.d_token_table), "");
  EXPECT_EQ(gradient_failure(loss, op.position_table, backward.d_position_table), "");
}

TEST_F(Reference, LayerNormGradients) {
  const LayerNorm op{random(3, 7), random(1, 7), random(1, 7), 0.1F, zeros(3, 7)};
  const LayerNormBackward backward{.input = op.input,
                                   .gain = op.gain,
                                   .epsilon = op.epsilon,
                                   .d_out = random(3, 7),
                                   .d_input = zeros(3, 7),
                                   .d_gain = random(1, 7),
                                   .d_bias = random(1, 7)};
  run(backward);
  const Loss loss{{op}, op.out, backward.d_out};
  EXPECT_EQ(gradient_failure(loss, op.input, backward.d_input), "");
  EXPECT_EQ(gradient_failure(loss, op.gain, backward.d_gain), "");
  EXPECT_EQ(gradient_failure(loss, op.bias, backward.d_bias), "");
}

TEST_F(Reference, RmsNormGradients) {
  const LayerNorm op{random(3, 7), random(1, 7), {}, 0.1F, zeros(3, 7), NormKind::rms};
  const LayerNormBackward backward{.input = op.input,
                                   .gain = op.gain,
                                   .epsilon = op.epsilon,
                                   .d_out = random(3, 7),
                                   .d_input = zeros(3, 7),
                                   .d_gain = random(1, 7),
                                   .kind = op.kind};
  run(backward);
  const Loss loss{{op}, op.out, backward.d_out};
  EXPECT_EQ(gradient_failure(loss, op.input, backward.d_input), "");
  EXPECT_EQ(gradient_failure(loss, op.gain, backward.d_gain), "");
}

TEST_F(Reference, GatedMlpGradientsWithTheOtherLayout) {
  const Linear up{
      .input = random(3, 4), .weight = random(10, 4), .out = zeros(3, 10), .layout = WeightLayout::out_in};
  const SwiGlu gate{up.out, zeros(3, 5)};
  const SwiGluBackward gate_backward{up.out, random(3, 5), zeros(3, 10)};
  const LinearBackward backward{.input = up.input,
                                .weight = up.weight,
                                .d_out = gate_backward.d_input,
                                .d_input = zeros(3, 4),
                                .d_weight = random(10, 4),
                                .layout = up.layout};
  run(up);
  run(gate_backward);
  run(backward);
  const Loss loss{{up, gate}, gate.out, gate_backward.d_out};
  EXPECT_EQ(gradient_failure(loss, up.input, backward.d_input), "");
  EXPECT_EQ(gradient_failure(loss, up.weight, backward.d_weight), "");
}

TEST_F(Reference, GroupedAttentionGradientsThroughRotation) {
  const std::vector<Sequence> sequences = {{0, 4}, {4, 2}};
  for (const bool has_norms : {false, true}) {
    const auto gain = [&] { return has_norms ? random(1, 4) : Tensor{}; };
    const Rotate rotate{random(6, 32), random(6, 4), 4, 2, gain(), gain(), 0.1F, zeros(6, 32)};
    const Attention op{rotate.out, {.on_host = sequences}, 4, zeros(6, 16), zeros(6, 4), 2};
    const AttentionBackward backward{op.qkv,        op.sequences, 4, op.out, op.log_sum_exp,
                                     random(6, 16), zeros(6, 32), 2};
    const RotateBackward back{rotate.qkv, rotate.table,   4,      2,     rotate.query_gain, rotate.key_gain,
                              0.1F,       backward.d_qkv, gain(), gain()};
    for (const Operation& operation : std::vector<Operation>{rotate, op, backward, back}) run(operation);
    const Loss loss{{rotate, op}, op.out, backward.d_out};
    EXPECT_EQ(gradient_failure(loss, rotate.qkv, back.d_qkv), "");
    if (!has_norms) continue;
    EXPECT_EQ(gradient_failure(loss, rotate.query_gain, back.d_query_gain), "");
    EXPECT_EQ(gradient_failure(loss, rotate.key_gain, back.d_key_gain), "");
  }
}

TEST_F(Reference, LinearGradientsThroughGelu) {
  const Gelu gelu{random(3, 5), zeros(3, 5)};
  const Linear op{.input = gelu.out,
                  .weight = random(5, 4),
                  .bias = random(1, 4),
                  .residual = random(3, 4),
                  .out = zeros(3, 4)};
  const LinearBackward backward{.input = op.input,
                                .weight = op.weight,
                                .d_out = random(3, 4),
                                .gelu_input = gelu.input,
                                .d_input = zeros(3, 5),
                                .d_weight = random(5, 4),
                                .d_bias = random(1, 4)};
  run(gelu);
  run(backward);
  const Loss loss{{gelu, op}, op.out, backward.d_out};
  EXPECT_EQ(gradient_failure(loss, gelu.input, backward.d_input), "");
  EXPECT_EQ(gradient_failure(loss, op.weight, backward.d_weight), "");
  EXPECT_EQ(gradient_failure(loss, op.bias, backward.d_bias), "");
  EXPECT_EQ(gradient_failure(loss, op.residual, backward.d_out), "");
}

TEST_F(Reference, DropoutIsItsOwnBackward) {
  const Dropout op{.input = random(4, 9), .rate = 0.4F, .stream = {1, Purpose::dropout}, .out = zeros(4, 9)};
  const Dropout backward{.input = random(4, 9), .rate = op.rate, .stream = op.stream, .out = zeros(4, 9)};
  run(backward);
  EXPECT_EQ(gradient_failure({{op}, op.out, backward.input}, op.input, backward.out), "");
}

TEST_F(Reference, AttentionGradients) {
  const std::vector<Sequence> sequences = {{0, 4}, {4, 1}, {5, 2}};
  const Attention op{random(7, 18), {.on_host = sequences}, 2, zeros(7, 6), zeros(7, 2)};
  const AttentionBackward backward{op.qkv,         op.sequences, 2,           op.out,
                                   op.log_sum_exp, random(7, 6), zeros(7, 18)};
  run(op);
  run(backward);
  EXPECT_EQ(gradient_failure({{op}, op.out, backward.d_out}, op.qkv, backward.d_qkv), "");
}

TEST_F(Reference, HeadLossGradients) {
  HeadLoss op{.hidden = random(4, 3),
              .token_table = random(64, 3),
              .vocab = 6,
              .targets = integers({5, kIgnoredTarget, 0, 5}),
              .logits = zeros(4, 64),
              .losses = zeros(4, 1),
              .scale = 0.25F};
  const Loss loss{{op}, op.losses, hold(Matrix(4, 1, op.scale))};
  op.d_hidden = random(4, 3);
  op.d_token_table = random(64, 3);
  run(op);
  EXPECT_EQ(gradient_failure(loss, op.hidden, op.d_hidden), "");
  EXPECT_EQ(gradient_failure(loss, op.token_table, op.d_token_table), "");
}

TEST_F(Reference, HeadLossGradientsWithWeightsOrATeacher) {
  for (const bool has_teacher : {false, true}) {
    HeadLoss op{.hidden = random(3, 4),
                .token_table = random(64, 4),
                .vocab = 6,
                .targets = integers({5, kIgnoredTarget, 0}),
                .logits = zeros(3, 64),
                .losses = zeros(3, 1),
                .scale = 1,
                .weights = has_teacher ? Tensor{} : random(3, 1)};
    if (has_teacher) {
      op.teacher_hidden = random(3, 2);
      op.teacher_table = random(6, 2);
      op.teacher_logits = zeros(3, 64);
    }
    const Loss loss{{op}, op.losses, has_teacher ? hold(Matrix(3, 1, 1)) : op.weights};
    op.d_hidden = random(3, 4);
    op.d_token_table = random(64, 4);
    run(op);
    EXPECT_EQ(gradient_failure(loss, op.hidden, op.d_hidden), "");
    EXPECT_EQ(gradient_failure(loss, op.token_table, op.d_token_table), "");
  }
}

TEST_F(Reference, SampledSoftmaxGradients) {
  HeadLoss op{.hidden = random(3, 4),
              .token_table = random(64, 4),
              .vocab = 6,
              .targets = integers({6, kIgnoredTarget, 2}),
              .logits = zeros(3, 64),
              .losses = zeros(3, 1),
              .scale = 1,
              .sample = {.log_weights = random(1, 6), .target_logits = random(3, 1)}};
  const Loss loss{{op}, op.losses, hold(Matrix(3, 1, 1))};
  op.d_hidden = random(3, 4);
  op.d_token_table = random(64, 4);
  op.sample.d_target_logits = random(3, 1);
  run(op);
  EXPECT_EQ(gradient_failure(loss, op.hidden, op.d_hidden), "");
  EXPECT_EQ(gradient_failure(loss, op.token_table, op.d_token_table), "");
  EXPECT_EQ(gradient_failure(loss, op.sample.target_logits, op.sample.d_target_logits), "");
}

TEST_F(Reference, RoutingGradients) {
  for (const bool renormalizes : {false, true}) {
    const Route route{random(3, 5), renormalizes, integers(std::vector<int32_t>(6)).view(0, 3, 2),
                      zeros(3, 2)};
    const MixRows mix{
        .rows = random(5, 4), .indices = route.chosen, .weights = route.weights, .out = zeros(3, 4)};
    const DotRows dots{random(3, 4), mix.rows, route.chosen, zeros(3, 2)};
    RouteBackward backward{route.scores, renormalizes, route.chosen, dots.out, random(3, 5), 0,
                           zeros(3, 1),  zeros(3, 5)};
    for (const Operation& op : std::vector<Operation>{route, dots, backward}) run(op);
    EXPECT_EQ(gradient_failure({{route, mix}, mix.out, dots.input}, route.scores, backward.d_scores), "");

    const Loss balance{{Zero{backward.balance}, backward}, backward.balance, hold(Matrix(3, 1, 0.5))};
    backward.d_weights = zeros(3, 2);
    backward.balance_scale = 0.5F;
    backward.d_scores = zeros(3, 5);
    run(backward);
    EXPECT_EQ(gradient_failure(balance, route.scores, backward.d_scores), "");
  }
}

TEST_F(Reference, PrefixesAndTheCacheEqualOneSequence) {
  const std::vector<Sequence> whole = {{0, 7}};
  const std::vector<Sequence> continued = {{0, 3}, {3, 4, 0, 3}};
  const Attention expected{random(7, 18), {.on_host = whole}, 2, zeros(7, 6), zeros(7, 2)};
  const Attention with_prefix{expected.qkv, {.on_host = continued}, 2, zeros(7, 6), zeros(7, 2)};
  run(expected);
  run(with_prefix);
  EXPECT_EQ(load_matrix(with_prefix.out).values, load_matrix(expected.out).values);

  const Tensor cache = hold(Matrix(kCacheGranule, 12, std::nan("")));
  const Tensor out = zeros(7, 6);
  for (const auto& [past, length] : {std::pair{0, 3}, {3, 1}, {4, 3}}) {
    run(CachedAttention{expected.qkv.slice_rows(past, length), 1, past, 2, cache,
                        out.slice_rows(past, length)});
  }
  EXPECT_EQ(load_matrix(out).values, load_matrix(expected.out).values);
}

}  // namespace
}  // namespace gptsmith::test
