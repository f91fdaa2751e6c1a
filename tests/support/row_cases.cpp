#include <fmt/format.h>

#include "support/cases.h"

namespace gptsmith::test {
namespace {

struct RowShape {
  int64_t rows;
  int64_t width;
};

// Few enough tokens and positions that rows share them.
void check_embed(Trial& t, RowShape shape) {
  constexpr int64_t kVocab = 37;
  constexpr int64_t kContext = 11;
  const Embed forward{.tokens = t.input(DType::i32, t.random_indices(shape.rows, kVocab)),
                      .positions = t.input(DType::i32, t.random_indices(shape.rows, kContext)),
                      .token_table = t.input(t.traits().matrices, t.random(kVocab, shape.width)),
                      .position_table = t.input(t.traits().matrices, t.random(kContext, shape.width)),
                      .out = t.output(shape.rows, shape.width)};
  t.run(forward);
  t.record("out", forward.out, Accuracy::elementwise);

  const EmbedBackward backward{
      .tokens = forward.tokens,
      .positions = forward.positions,
      .d_out = t.activations(shape.rows, shape.width),
      .d_token_table = t.gradient(DType::f32, padded_vocab(kVocab), shape.width, Write::accumulate),
      .d_position_table = t.gradient(DType::f32, kContext, shape.width, Write::accumulate)};
  t.run(backward);
  t.record("d_token_table", backward.d_token_table, Accuracy::elementwise);
  t.record("d_position_table", backward.d_position_table, Accuracy::elementwise);

  Embed alone = forward;
  alone.position_table = {};
  t.run(alone);
  t.record("out without positions", alone.out, Accuracy::elementwise);
  EmbedBackward backward_alone = backward;
  backward_alone.d_position_table = {};
  t.run(backward_alone);
  t.record("d_token_table without positions", backward.d_token_table, Accuracy::elementwise);
}

void check_layer_norm(Trial& t, const Matrix& input, float epsilon, NormKind kind = NormKind::layer) {
  const bool has_bias = kind == NormKind::layer;
  const int64_t rows = input.rows;
  const int64_t width = input.columns;
  const LayerNorm forward{.input = t.input(t.traits().activations, input),
                          .gain = t.input(DType::f32, t.random(1, width, 0.3, 1)),
                          .bias = has_bias ? t.input(DType::f32, t.random(1, width, 0.3)) : Tensor{},
                          .epsilon = epsilon,
                          .out = t.output(rows, width),
                          .kind = kind};
  t.run(forward);
  t.record("out", forward.out, Accuracy::elementwise);

  for (const Write write : {Write::overwrite, Write::accumulate}) {
    const Write other = write == Write::overwrite ? Write::accumulate : Write::overwrite;
    const LayerNormBackward backward{.input = forward.input,
                                     .gain = forward.gain,
                                     .epsilon = epsilon,
                                     .d_out = t.activations(rows, width),
                                     .d_input = t.gradient(t.traits().activations, rows, width, other),
                                     .write_input = other,
                                     .d_gain = t.gradient(DType::f32, 1, width, write),
                                     .d_bias = has_bias ? t.gradient(DType::f32, 1, width, write) : Tensor{},
                                     .write = write,
                                     .kind = kind};
    t.run(backward);
    t.record(fmt::format("d_input, {}", name_of(other)), backward.d_input, Accuracy::elementwise);
    t.record(fmt::format("d_gain, {}", name_of(write)), backward.d_gain, Accuracy::elementwise);
    if (has_bias) t.record(fmt::format("d_bias, {}", name_of(write)), backward.d_bias, Accuracy::elementwise);
  }
}

void check_gelu(Trial& t, const Matrix& input) {
  const Gelu op{.input = t.input(t.traits().activations, input), .out = t.output(input.rows, input.columns)};
  t.run(op);
  t.record("out", op.out, Accuracy::elementwise);
}

void check_swiglu(Trial& t, const Matrix& input) {
  const SwiGlu forward{.input = t.input(t.traits().activations, input),
                       .out = t.output(input.rows, input.columns / 2)};
  t.run(forward);
  t.record("out", forward.out, Accuracy::elementwise);

  SwiGluBackward backward{.input = forward.input,
                          .d_out = t.activations(input.rows, input.columns / 2),
                          .d_input = t.output(input.rows, input.columns)};
  t.run(backward);
  t.record("d_input", backward.d_input, Accuracy::elementwise);
  const Tensor apart = backward.d_input;
  backward.input = backward.d_input = t.variable(t.traits().activations, input);
  t.run(backward);
  t.require_same_bits("in place", backward.d_input, apart);
}

void check_dropout(Trial& t, RowShape shape) {
  const Matrix values = t.random(shape.rows, shape.width);
  Dropout op{.input = t.input(t.traits().activations, values),
             .rate = 0.3F,
             .stream = RandomStream(5, Purpose::dropout),
             .first_index = (int64_t{1} << 33) + 7,
             .out = t.output(shape.rows, shape.width)};
  t.run(op);
  t.record("out", op.out, Accuracy::elementwise);

  op.residual = t.activations(shape.rows, shape.width);
  t.run(op);
  t.record("out with a residual", op.out, Accuracy::elementwise);

  const Tensor apart = op.out;
  op.input = op.out = t.variable(t.traits().activations, values);
  t.run(op);
  t.require_same_bits("in place", op.out, apart);
}

void check_gather(Trial& t, RowShape shape) {
  const int64_t picked = shape.rows / 2 + 2;
  const GatherRows op{.input = t.activations(shape.rows, shape.width),
                      .indices = t.input(DType::i32, t.random_indices(picked, shape.rows)),
                      .out = t.output(picked, shape.width)};
  t.run(op);
  t.record("out", op.out, Accuracy::exact);
}

}  // namespace

void add_row_cases(Cases& cases) {
  for (const RowShape shape :
       cases.shapes<RowShape>({{1, 7}, {5, 33}, {35, 96}}, {{64, 128}, {259, 200}, {1030, 24}, {9, 1600}})) {
    const std::string size = fmt::format(" {}x{}", shape.rows, shape.width);
    cases.add("Embed" + size, [=](Trial& t) { check_embed(t, shape); });
    cases.add("LayerNorm" + size,
              [=](Trial& t) { check_layer_norm(t, t.random(shape.rows, shape.width, 2, 0.5), 1e-5F); });
    cases.add("RMSNorm" + size, [=](Trial& t) {
      check_layer_norm(t, t.random(shape.rows, shape.width, 2, 0.5), 1e-2F, NormKind::rms);
    });
    cases.add("SwiGlu" + size, [=](Trial& t) { check_swiglu(t, t.random(shape.rows, 2 * shape.width, 2)); });
    cases.add("Gelu" + size, [=](Trial& t) { check_gelu(t, t.random(shape.rows, shape.width, 2)); });
    cases.add("Dropout" + size, [=](Trial& t) { check_dropout(t, shape); });
    cases.add("GatherRows" + size, [=](Trial& t) { check_gather(t, shape); });
  }
  if (cases.wide_shapes) {
    cases.add("LayerNorm, wide", [](Trial& t) { check_layer_norm(t, t.random(11, 8203, 2, 0.5), 1e-5F); });
    cases.add("RMSNorm, wide",
              [](Trial& t) { check_layer_norm(t, t.random(3, 5120, 2, 0.5), 1e-2F, NormKind::rms); });
    cases.add("Embed, wide", [](Trial& t) { check_embed(t, {3, 5120}); });
  }
  // The mean of squares less the squared mean would lose three digits here.
  cases.add("LayerNorm far from zero", [](Trial& t) { check_layer_norm(t, t.random(5, 96, 1, 20), 1e-5F); });
  cases.add("LayerNorm near epsilon", [](Trial& t) { check_layer_norm(t, t.random(5, 40, 0.03), 1e-3F); });
  cases.add("SwiGlu at extremes", [](Trial& t) {
    Matrix input(1, 10);
    input.values = {-1000, -90, 0, 90, 1000, 1, 2, 3, 2, 0.25};
    check_swiglu(t, input);
  });
  cases.add("Gelu at extremes", [](Trial& t) {
    Matrix input(1, 9);
    input.values = {-100, -20, -10, -1e-20, 0, 1e-20, 10, 20, 100};
    check_gelu(t, input);
  });
}

}  // namespace gptsmith::test
