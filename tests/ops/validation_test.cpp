// Each operation starts from sound arguments, and one field at a time is spoiled.
#include <gmock/gmock.h>

#include <array>
#include <set>

#include "core/error.h"
#include "memory/rehearsal.h"
#include "ops/profiler.h"

namespace gptsmith {
namespace {

constexpr std::array<Sequence, 2> kTwoSequences = {{{0, 4}, {4, 2}}};

Tensor activations(int64_t rows, int64_t columns) { return {nullptr, DType::bf16, rows, columns}; }
Tensor weights(int64_t rows, int64_t columns) { return {nullptr, DType::f16, rows, columns}; }
Tensor floats(int64_t rows, int64_t columns) { return {nullptr, DType::f32, rows, columns}; }
Tensor integers(int64_t rows, int64_t columns = 1) { return {nullptr, DType::i32, rows, columns}; }

// All three types differ, so that a check of the wrong one shows.
Traits gpu_like_traits() {
  return {.activations = DType::bf16,
          .matrices = DType::f16,
          .host_memory = false,
          .workspace_bytes = [](const Operation&) { return int64_t{0}; },
          .packed_floats = [](const PackWeight& op) { return op.weight.count(); }};
}

std::string failure_of(const Operation& operation) {
  try {
    RehearsalBackend(gpu_like_traits()).run(operation);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

Linear sound_linear() {
  return {
      .input = activations(6, 8), .weight = weights(8, 5), .bias = floats(1, 5), .out = activations(6, 5)};
}

Attention sound_attention() {
  return {activations(6, 24), {kTwoSequences, integers(2, 4)}, 2, activations(6, 8), floats(6, 2)};
}

AttentionBackward sound_attention_backward() {
  const Attention op = sound_attention();
  return {op.qkv, op.sequences, op.heads, op.out, op.log_sum_exp, activations(6, 8), activations(6, 24)};
}

CachedAttention sound_cached_attention() {
  return {activations(6, 24), 2, 61, 2, activations(128, 16), activations(6, 8)};
}

HeadLoss sound_head_loss() {
  return {activations(6, 8), weights(64, 8), 50, integers(6),       activations(6, 64),
          floats(6, 1),      integers(6),    1,  activations(6, 8), floats(64, 8)};
}

AdamW sound_adamw() {
  return {floats(1, 128), floats(1, 128), activations(1, 128), activations(1, 128), weights(1, 128)};
}

Dropout sound_dropout() {
  return {.input = activations(6, 8), .residual = activations(6, 8), .rate = 0.5F, .out = activations(6, 8)};
}

class Validation : public testing::Test {
 protected:
  // Spoils the width, the type and the stride of each of the fields. A wrong width may show in a later field.
  template <typename Op, typename... Views>
  void expect_checked(const Op& sound, Views Op::*... fields) {
    const std::string name(name_of(sound));
    SCOPED_TRACE(name);
    checked.insert(name);
    EXPECT_EQ(failure_of(sound), "");
    [[maybe_unused]] const auto spoil = [&](auto field) {
      std::array<Op, 3> wrong = {sound, sound, sound};
      (wrong[0].*field).stride = ++(wrong[0].*field).columns;
      (wrong[1].*field).dtype = DType::f64;
      (wrong[2].*field).stride += 1;
      const size_t count = (sound.*field).rows > 1 ? 3 : 2;
      for (size_t i = 0; i < count; ++i)
        EXPECT_THAT(failure_of(wrong[i]), testing::StartsWith(name + ": ")) << i;
    };
    (spoil(fields), ...);
  }

  template <typename Op, typename Field>
  static std::string failure_with(Op op, Field Op::* field, const std::type_identity_t<Field>& value) {
    op.*field = value;
    return failure_of(op);
  }

  std::set<std::string> checked;
};

TEST_F(Validation, CoversEveryTensorOfEveryOperation) {
  const Tensor x = activations(6, 8);
  const Tensor y = activations(6, 5);
  const Tensor vector = floats(1, 8);
  expect_checked(Embed{integers(6), integers(6), weights(50, 8), weights(9, 8), x}, &Embed::tokens,
                 &Embed::positions, &Embed::token_table, &Embed::position_table, &Embed::out);
  expect_checked(EmbedBackward{integers(6), integers(6), x, floats(50, 8), floats(9, 8)},
                 &EmbedBackward::tokens, &EmbedBackward::positions, &EmbedBackward::d_out,
                 &EmbedBackward::d_token_table, &EmbedBackward::d_position_table);
  expect_checked(LayerNorm{x, vector, vector, 1, x}, &LayerNorm::input, &LayerNorm::gain, &LayerNorm::bias,
                 &LayerNorm::out);
  expect_checked(LayerNormBackward{x, vector, 1, x, x, Write::accumulate, vector, vector},
                 &LayerNormBackward::input, &LayerNormBackward::gain, &LayerNormBackward::d_out,
                 &LayerNormBackward::d_input, &LayerNormBackward::d_gain, &LayerNormBackward::d_bias);
  expect_checked(Linear{x, weights(8, 5), floats(1, 5), y, y}, &Linear::input, &Linear::weight, &Linear::bias,
                 &Linear::residual, &Linear::out);
  expect_checked(Linear{x, weights(8, 5), floats(1, 5), {}, y, y}, &Linear::activated);
  expect_checked(LinearBackward{x, weights(8, 5), y, x, x, floats(8, 5), floats(1, 5)},
                 &LinearBackward::input, &LinearBackward::weight, &LinearBackward::d_out,
                 &LinearBackward::gelu_input, &LinearBackward::d_input, &LinearBackward::d_weight,
                 &LinearBackward::d_bias);
  const Tensor packed = floats(1, 40);
  expect_checked(PackWeight{weights(8, 5), 0, true, packed}, &PackWeight::weight, &PackWeight::packed);
  expect_checked(Linear{x, weights(8, 5), floats(1, 5), {}, y, {}, true, packed}, &Linear::packed);
  expect_checked(
      LinearBackward{x, weights(8, 5), y, x, x, floats(8, 5), floats(1, 5), Write::overwrite, packed},
      &LinearBackward::packed);
  HeadLoss packed_head = sound_head_loss();
  packed_head.packed = floats(1, 512);
  expect_checked(packed_head, &HeadLoss::packed);
  expect_checked(Gelu{x, x}, &Gelu::input, &Gelu::out);
  const Tensor qkv = activations(6, 16);
  const Tensor gain = floats(1, 4);
  expect_checked(SwiGlu{qkv, x}, &SwiGlu::input, &SwiGlu::out);
  expect_checked(SwiGluBackward{qkv, x, qkv}, &SwiGluBackward::input, &SwiGluBackward::d_out,
                 &SwiGluBackward::d_input);
  expect_checked(RotaryTable{integers(6), floats(1, 2), 1, floats(6, 4)}, &RotaryTable::positions,
                 &RotaryTable::frequencies, &RotaryTable::out);
  expect_checked(Rotate{qkv, floats(6, 4), 2, 1, gain, gain, 1, qkv}, &Rotate::qkv, &Rotate::table,
                 &Rotate::query_gain, &Rotate::key_gain, &Rotate::out);
  expect_checked(RotateBackward{qkv, floats(6, 4), 2, 1, gain, gain, 1, qkv, gain, gain},
                 &RotateBackward::qkv, &RotateBackward::table, &RotateBackward::query_gain,
                 &RotateBackward::key_gain, &RotateBackward::d_qkv, &RotateBackward::d_query_gain,
                 &RotateBackward::d_key_gain);
  expect_checked(GeluBackward{x, x}, &GeluBackward::input, &GeluBackward::gradient);
  const LowRankProduct thin{.left = qkv.slice_columns(0, 8), .right = weights(8, 5), .out = y};
  expect_checked(thin);
  EXPECT_THAT(failure_with(thin, &LowRankProduct::right, weights(7, 5)),
              testing::HasSubstr("right is f16 [7, 5]"));
  EXPECT_THAT(failure_with(thin, &LowRankProduct::left, floats(6, 8)), testing::HasSubstr("left is f32"));
  HeadLoss weighted = sound_head_loss();
  weighted.predictions = {};
  HeadLoss taught = weighted;
  weighted.weights = floats(6, 1);
  expect_checked(weighted, &HeadLoss::weights);
  taught.teacher_hidden = y;
  taught.teacher_table = weights(50, 5);
  taught.teacher_logits = taught.logits;
  expect_checked(taught, &HeadLoss::teacher_hidden, &HeadLoss::teacher_table, &HeadLoss::teacher_logits);
  expect_checked(sound_dropout(), &Dropout::input, &Dropout::residual, &Dropout::out);
  expect_checked(sound_attention(), &Attention::qkv, &Attention::out, &Attention::log_sum_exp);
  expect_checked(sound_attention_backward(), &AttentionBackward::qkv, &AttentionBackward::out,
                 &AttentionBackward::log_sum_exp, &AttentionBackward::d_out, &AttentionBackward::d_qkv);
  expect_checked(sound_cached_attention(), &CachedAttention::qkv, &CachedAttention::cache,
                 &CachedAttention::out);
  expect_checked(Logits{x, weights(50, 8), 50, floats(6, 64)}, &Logits::hidden, &Logits::token_table,
                 &Logits::out);
  expect_checked(sound_head_loss(), &HeadLoss::hidden, &HeadLoss::token_table, &HeadLoss::targets,
                 &HeadLoss::logits, &HeadLoss::losses, &HeadLoss::predictions, &HeadLoss::d_hidden,
                 &HeadLoss::d_token_table);
  expect_checked(GatherRows{x, integers(3), activations(3, 8)}, &GatherRows::input, &GatherRows::indices,
                 &GatherRows::out);
  const Tensor chosen{nullptr, DType::i32, 6, 2};
  expect_checked(MixRows{weights(50, 8), chosen, floats(6, 2), x, x}, &MixRows::rows, &MixRows::indices,
                 &MixRows::weights, &MixRows::residual, &MixRows::out);
  expect_checked(DotRows{x, activations(3, 8), chosen, floats(6, 2)}, &DotRows::input, &DotRows::rows,
                 &DotRows::indices, &DotRows::out);
  expect_checked(Route{activations(6, 2), true, chosen, floats(6, 2)}, &Route::chosen, &Route::weights);
  EXPECT_THAT(failure_of(Route{activations(6, 1), true, chosen, floats(6, 2)}),
              testing::HasSubstr("chosen is i32 [6, 2], and must be i32 [6, 1]"));
  expect_checked(RouteBackward{y, true, chosen, floats(6, 2), floats(6, 5), 1, floats(6, 1), y},
                 &RouteBackward::scores, &RouteBackward::chosen, &RouteBackward::d_weights,
                 &RouteBackward::pressure, &RouteBackward::balance, &RouteBackward::d_scores);
  HeadLoss sampled = sound_head_loss();
  sampled.predictions = {};
  const SampledSoftmax sample{floats(1, 50), floats(6, 1), floats(6, 1)};
  EXPECT_EQ(failure_with(sampled, &HeadLoss::sample, sample), "");
  EXPECT_THAT(failure_with(sampled, &HeadLoss::sample, {sample.log_weights, sample.target_logits}),
              testing::HasSubstr("sample.d_target_logits is absent"));
  EXPECT_THAT(failure_with(sampled, &HeadLoss::sample, {floats(1, 64), floats(6, 1), floats(6, 1)}),
              testing::HasSubstr("sample.log_weights is f32 [1, 64]"));
  expect_checked(Summarize{floats(2, kSummaryBlock), floats(2, 1), integers(2)}, &Summarize::values,
                 &Summarize::sum_squares, &Summarize::checksums);
  expect_checked(sound_adamw(), &AdamW::weights, &AdamW::gradients, &AdamW::first_moment,
                 &AdamW::second_moment, &AdamW::low_precision_copy);
  expect_checked(Multiply{x, true, y, false, 1, activations(8, 5), 1, activations(8, 5)}, &Multiply::left,
                 &Multiply::right, &Multiply::addend, &Multiply::out);
  expect_checked(Normalize{floats(6, 8), x}, &Normalize::input, &Normalize::out);
  expect_checked(Blend{floats(6, 8), 1, 1, floats(8, 6)}, &Blend::source, &Blend::target);
  expect_checked(Copy{x, floats(8, 6)}, &Copy::source, &Copy::target);
  expect_checked(Zero{x});
  EXPECT_EQ(failure_of(Zero{x.slice_columns(0, 3)}),
            "zero: target has 3 columns and a row stride of 8, and must be dense");
  EXPECT_EQ(checked.size(), std::variant_size_v<Operation>);
}

TEST_F(Validation, NamesTheOperationTheFieldAndTheValues) {
  EXPECT_EQ(failure_with(sound_linear(), &Linear::weight, weights(7, 5)),
            "linear: weight is f16 [7, 5], and must be f16 [8, 5]");
  EXPECT_EQ(failure_with(sound_linear(), &Linear::out, floats(6, 5)),
            "linear: out is f32 [6, 5], and must be bf16 [6, 5]");
  EXPECT_EQ(failure_with(sound_linear(), &Linear::out, {}), "linear: out is absent, and must be bf16 [6, 5]");
  EXPECT_EQ(failure_of(Gelu{}), "gelu: input is [0, 0], and must not be empty");
  EXPECT_EQ(failure_of(Copy{floats(1, 4), floats(1, 5)}), "copy: target has 5 elements, and must have 4");
}

TEST_F(Validation, HoldsCountsToTheirContracts) {
  using testing::HasSubstr;
  Linear joined = sound_linear();
  joined.residual = joined.out;
  EXPECT_THAT(failure_with(joined, &Linear::activated, joined.out), HasSubstr("both present"));
  EXPECT_THAT(failure_with(sound_dropout(), &Dropout::rate, 1), HasSubstr("rate is 1"));
  EXPECT_THAT(failure_with(sound_attention(), &Attention::heads, 0), HasSubstr("heads is 0"));
  EXPECT_THAT(failure_with(sound_attention(), &Attention::heads, 3), HasSubstr("multiple of 2"));
  EXPECT_THAT(failure_with(sound_attention(), &Attention::heads, 6), HasSubstr("6 + 2 x 2 heads"));

  const CachedAttention cached = sound_cached_attention();
  EXPECT_THAT(failure_with(cached, &CachedAttention::past, 62), HasSubstr("62 past and 3 new"));
  EXPECT_THAT(failure_with(cached, &CachedAttention::sequences, 0), HasSubstr("sequences is 0"));
  EXPECT_THAT(failure_with(cached, &CachedAttention::sequences, 4), HasSubstr("qkv's row count is 6"));
  EXPECT_THAT(failure_with(cached, &CachedAttention::cache, activations(130, 16)),
              HasSubstr("multiple of 128"));

  const HeadLoss head = sound_head_loss();
  EXPECT_THAT(failure_with(head, &HeadLoss::logits, activations(3, 64)), HasSubstr("logits has 3 rows"));
  EXPECT_THAT(failure_with(head, &HeadLoss::token_table, weights(50, 8)), HasSubstr("must be f16 [64, 8]"));
  EXPECT_THAT(failure_with(head, &HeadLoss::d_hidden, {}), HasSubstr("d_hidden is absent"));
  EXPECT_THAT(failure_with(head, &HeadLoss::vocab, 65), HasSubstr("token_table"));

  EXPECT_THAT(failure_with(sound_adamw(), &AdamW::first_index, 32), HasSubstr("first_index is 32"));
  EXPECT_THAT(failure_with(sound_adamw(), &AdamW::weights, floats(1, 100)), HasSubstr("multiple of 64"));
  EXPECT_THAT(failure_of(Copy{floats(1, 64), {nullptr, DType::q8, 1, 64}}), HasSubstr("target is q8"));
}

TEST_F(Validation, WantsSequencesThatCoverTheRows) {
  const auto failure_for = [](const std::vector<Sequence>& list) {
    return failure_with(sound_attention_backward(), &AttentionBackward::sequences,
                        {list, integers(std::ssize(list), 4)});
  };
  EXPECT_THAT(failure_for({{0, 4}}), testing::HasSubstr("cover 4 rows"));
  EXPECT_THAT(failure_for({{0, 3}, {4, 3}}), testing::HasSubstr("begins at row 4"));
  EXPECT_THAT(failure_for({{0, 4}, {4, 2, 5, 2}}), testing::HasSubstr("outside the 6 rows"));
  EXPECT_THAT(failure_for({{0, 4}, {4, 2, 0, 4}}), testing::HasSubstr("must have none"));
  EXPECT_THAT(failure_with(sound_attention(), &Attention::sequences, {kTwoSequences}),
              testing::HasSubstr("sequences.on_device is absent"));
}

TEST_F(Validation, RefusesToUploadOrDownloadAStridedTensor) {
  RehearsalBackend backend(gpu_like_traits());
  EXPECT_THROW(backend.upload(nullptr, floats(2, 4).slice_columns(0, 2)), Error);
  EXPECT_THROW(backend.download(floats(2, 4).slice_columns(0, 2), nullptr), Error);
}

// Each validation asks for the traits once.
class TraitsCounter final : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  const Traits& traits() const override {
    ++calls;
    return ForwardingBackend::traits();
  }

  mutable int calls = 0;
};

TEST_F(Validation, HappensOnceHoweverBackendsAreWrapped) {
  RehearsalBackend rehearsal(gpu_like_traits());
  TraitsCounter counter(rehearsal);
  Profiler profiler(counter);
  ForwardingBackend outer(profiler);
  outer.run(sound_linear());
  EXPECT_EQ(counter.calls, 1);
  EXPECT_GT(rehearsal.cost().flops, 0);
  EXPECT_THROW(outer.run(Linear{}), Error);
}

}  // namespace
}  // namespace gptsmith
