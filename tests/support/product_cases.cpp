#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "support/cases.h"

namespace gptsmith::test {
namespace {

struct LinearShape {
  int64_t rows;
  int64_t in;
  int64_t out;
  WeightLayout layout = WeightLayout::in_out;

  int64_t weight_rows() const { return layout == WeightLayout::in_out ? in : out; }
  int64_t weight_columns() const { return layout == WeightLayout::in_out ? out : in; }
};

struct HeadShape {
  int64_t rows;
  int64_t width;
  int64_t vocab;
  int64_t chunk;
};

Tensor random_weight(Trial& t, LinearShape shape) {
  return t.input(t.traits().matrices,
                 t.random(shape.weight_rows(), shape.weight_columns(), 1 / std::sqrt(shape.in)));
}

void check_linear(Trial& t, LinearShape shape) {
  const Linear plain{.input = t.activations(shape.rows, shape.in),
                     .weight = random_weight(t, shape),
                     .bias = t.input(DType::f32, t.random(1, shape.out)),
                     .out = t.output(shape.rows, shape.out),
                     .layout = shape.layout};
  t.run(plain);
  t.record("out", plain.out, Accuracy::product);

  Linear bare = plain;
  bare.bias = {};
  t.run(bare);
  t.record("out without a bias", bare.out, Accuracy::product);

  Linear joined = plain;
  joined.residual = t.activations(shape.rows, shape.out);
  joined.out = t.output(shape.rows, shape.out);
  t.run(joined);
  t.record("out with a residual", joined.out, Accuracy::product);

  Linear activated = plain;
  activated.out = t.output(shape.rows, shape.out);
  activated.activated = t.output(shape.rows, shape.out);
  t.run(activated);
  t.record("out before GELU", activated.out, Accuracy::product);
  t.record("activated", activated.activated, Accuracy::product);

  const Gelu apart{.input = activated.out, .out = t.output(shape.rows, shape.out)};
  t.run(apart);
  t.require_same_bits("activated against Gelu", activated.activated, apart.out);
}

// The plain form overwrites and the form with GELU accumulates. `gelu_input` is [rows, in].
void check_linear_backward(Trial& t, LinearShape shape, const Matrix& gelu_input) {
  const Matrix input = t.random(shape.rows, shape.in);
  LinearBackward op{.input = t.input(t.traits().activations, input),
                    .weight = random_weight(t, shape),
                    .d_out = t.activations(shape.rows, shape.out),
                    .layout = shape.layout};
  for (const Write write : {Write::overwrite, Write::accumulate}) {
    if (write == Write::accumulate) op.gelu_input = t.input(t.traits().activations, gelu_input);
    const Matrix old_weight = t.random(shape.weight_rows(), shape.weight_columns());
    const Matrix old_bias = t.random(1, shape.out);
    const bool adds = write == Write::accumulate;
    op.write = write;
    op.d_input = t.output(shape.rows, shape.in);
    op.d_weight = adds ? t.variable(DType::f32, old_weight)
                       : t.poisoned(DType::f32, shape.weight_rows(), shape.weight_columns());
    op.d_bias = adds ? t.variable(DType::f32, old_bias) : t.poisoned(DType::f32, 1, shape.out);
    t.run(op);
    t.record(adds ? "d_input through GELU" : "d_input", op.d_input, Accuracy::product);
    t.record(fmt::format("d_weight, {}", name_of(write)), op.d_weight, Accuracy::product);
    t.record(fmt::format("d_bias, {}", name_of(write)), op.d_bias, Accuracy::product);

    LinearBackward in_place = op;
    in_place.input = in_place.d_input = t.variable(t.traits().activations, input);
    in_place.d_weight = t.variable(DType::f32, old_weight);
    in_place.d_bias = adds ? t.variable(DType::f32, old_bias) : Tensor{};
    t.run(in_place);
    t.require_same_bits("d_input in place", in_place.d_input, op.d_input);
    t.require_same_bits("d_weight with d_input in place", in_place.d_weight, op.d_weight);
  }
}

void check_gelu_slope_at_extremes(Trial& t) {
  Matrix extremes(2, 4);
  extremes.values = {-100, -20, -10, 0, 1e-20, 10, 20, 100};
  check_linear_backward(t, {2, 4, 16}, extremes);
}

// Rounding to integers must neither hide these nor invent them.
void check_special_rows(Trial& t) {
  constexpr LinearShape kShape{5, 40, 24};
  Matrix input = t.random(kShape.rows, kShape.in);
  std::fill_n(&input(0, 0), kShape.in, 0);
  std::fill_n(&input(1, 0), kShape.in, 1e-41);
  input(3, 17) = std::nan("");
  input(4, 39) = HUGE_VAL;
  const Linear op{.input = t.input(t.traits().activations, input),
                  .weight = random_weight(t, kShape),
                  .bias = t.input(DType::f32, t.random(1, kShape.out)),
                  .out = t.output(kShape.rows, kShape.out)};
  t.run(op);
  t.record("rows of zeros, denormals and ordinary values", op.out.slice_rows(0, 3), Accuracy::product);
  for (const double value : t.read(op.out.slice_rows(3, 2)).values) {
    if (std::isfinite(value)) throw Error("a row that holds NaN or infinity gave {}", value);
  }
}

Matrix random_table(Trial& t, HeadShape shape) {
  return t.random(shape.vocab, shape.width, 1 / std::sqrt(shape.width));
}

Matrix with_padding(Matrix table) {
  table.rows = padded_vocab(table.rows);
  table.values.resize(static_cast<size_t>(table.count()));
  return table;
}

HeadLoss scoring(Trial& t, HeadShape shape, const Matrix& hidden, const Matrix& table) {
  Matrix targets = t.random_indices(shape.rows, shape.vocab);
  for (int64_t i = 1; i < shape.rows - 1; i += 3) targets[i] = kIgnoredTarget;
  return {.hidden = t.input(t.traits().activations, hidden),
          .token_table = t.input(t.traits().matrices, table),
          .vocab = shape.vocab,
          .targets = t.input(DType::i32, targets),
          .logits = t.output(shape.chunk, padded_vocab(shape.vocab)),
          .losses = t.poisoned(DType::f32, shape.rows, 1)};
}

void run_with_gradients(Trial& t, HeadLoss& op, Write write) {
  op.scale = 0.37F;
  op.write = write;
  op.allows_int8 = write == Write::overwrite;
  op.losses = t.poisoned(DType::f32, op.hidden.rows, 1);
  op.d_hidden = t.output(op.hidden.rows, op.hidden.columns);
  op.d_token_table = t.gradient(DType::f32, op.token_table.rows, op.hidden.columns, write);
  t.run(op);
}

void check_logits(Trial& t, HeadShape shape) {
  const Logits op{.hidden = t.activations(shape.rows, shape.width),
                  .token_table = t.input(t.traits().matrices, random_table(t, shape)),
                  .vocab = shape.vocab,
                  .out = t.poisoned(DType::f32, shape.rows, padded_vocab(shape.vocab))};
  t.run(op);
  Matrix logits = t.read(op.out);
  for (int64_t i = 0; i < shape.rows; ++i) {
    for (int64_t w = shape.vocab; w < logits.columns; ++w) logits(i, w) = 0;
  }
  t.record({"out", Accuracy::product, DType::f32, logits});
}

void check_head_loss(Trial& t, HeadShape shape) {
  const Matrix table = random_table(t, shape);
  HeadLoss op = scoring(t, shape, t.random(shape.rows, shape.width), table);
  t.run(op);
  t.record("losses alone", op.losses, Accuracy::product);

  op.token_table = t.input(t.traits().matrices, with_padding(table));
  for (const Write write : {Write::accumulate, Write::overwrite}) {
    run_with_gradients(t, op, write);
    t.record("losses", op.losses, Accuracy::product);
    t.record("d_hidden", op.d_hidden, Accuracy::product);
    t.record(fmt::format("d_token_table, {}", name_of(write)), op.d_token_table, Accuracy::product);
  }
  if (const int64_t padding = op.token_table.rows - shape.vocab; padding > 0) {
    t.record("the padding's gradient", op.d_token_table.slice_rows(shape.vocab, padding), Accuracy::exact);
  }
  if (shape.rows > 2) t.record("an ignored row's gradient", op.d_hidden.slice_rows(1, 1), Accuracy::exact);
}

void check_nothing_scored(Trial& t) {
  constexpr HeadShape kShape{6, 16, 65, 6};
  const Matrix table = with_padding(random_table(t, kShape));
  HeadLoss op = scoring(t, kShape, t.random(kShape.rows, kShape.width), table);
  op.targets = t.input(DType::i32, Matrix(kShape.rows, 1, kIgnoredTarget));
  run_with_gradients(t, op, Write::overwrite);
  t.record("losses", op.losses, Accuracy::exact);
  t.record("d_hidden", op.d_hidden, Accuracy::exact);
  t.record("d_token_table", op.d_token_table, Accuracy::exact);
}

// Logits are small integers plus `offset`, exact at any precision, and each row's highest is a tie.
// Below zero, the padding would win if it took part. Far from zero, exp() needs the maximum taken off.
void check_predictions(Trial& t, double offset) {
  constexpr HeadShape kShape{9, 16, 150, 9};
  Matrix hidden(kShape.rows, kShape.width);
  Matrix table(kShape.vocab, kShape.width);
  for (int64_t w = 0; w < kShape.vocab; ++w) table(w, 15) = offset / 8;
  for (int64_t i = 0; i < kShape.rows; ++i) {
    hidden(i, i) = hidden(i, 15) = 8;
    const int64_t winner = 9 * i + 1;
    for (int64_t c = 0; c < kShape.rows; ++c) table(winner, c) = table(149 - 3 * i, c) = c == i ? 1 : 0;
  }
  HeadLoss op = scoring(t, kShape, hidden, with_padding(table));
  op.targets = t.input(DType::i32, Matrix(kShape.rows, 1, 0));
  op.predictions = t.poisoned(DType::i32, kShape.rows, 1);
  t.run(op);
  t.record("predictions", op.predictions, Accuracy::exact);
  t.record("losses", op.losses, Accuracy::product);
}

void check_workspace_never_grows(Trial& t) {
  const auto shaped = [&](int64_t rows, int64_t columns) {
    return Tensor{nullptr, t.traits().activations, rows, columns};
  };
  const Tensor weight{nullptr, t.traits().matrices, 768, 3072};
  const Tensor table{nullptr, t.traits().matrices, 50304, 768};
  const auto operations = [&](int64_t rows) -> std::vector<Operation> {
    return {Linear{.input = shaped(rows, 768), .weight = weight, .out = shaped(rows, 3072)},
            LinearBackward{.input = shaped(rows, 768),
                           .weight = weight,
                           .d_out = shaped(rows, 3072),
                           .d_input = shaped(rows, 768),
                           .d_weight = {nullptr, DType::f32, 768, 3072}},
            HeadLoss{.hidden = shaped(rows, 768),
                     .token_table = table,
                     .vocab = 50257,
                     .logits = shaped(std::min(rows, kHeadGranule), 50304)}};
  };
  for (int64_t rows = 1; rows < 1100; ++rows) {
    const auto fewer = operations(rows);
    const auto more = operations(rows + 1);
    for (size_t i = 0; i < fewer.size(); ++i) {
      if (t.traits().workspace_bytes(fewer[i]) > t.traits().workspace_bytes(more[i])) {
        throw Error("operation {} needs more workspace for {} rows than for {}", fewer[i].index(), rows,
                    rows + 1);
      }
    }
  }
}

}  // namespace

void add_product_cases(Cases& cases) {
  constexpr WeightLayout kOutIn = WeightLayout::out_in;
  for (const LinearShape shape : cases.shapes<LinearShape>(
           {{1, 8, 24}, {3, 5, 7}, {7, 33, 17}, {18, 32, 48}, {3, 64, 18, kOutIn}, {18, 20, 33, kOutIn}},
           {{1, 192, 600, kOutIn},
            {5, 128, 33, kOutIn},
            {270, 300, 72, kOutIn},
            {97, 40, 260, kOutIn},
            {1, 300, 531},
            {4, 768, 96},
            {64, 128, 128},
            {13, 257, 65},
            {259, 31, 270},
            {530, 72, 40},
            {97, 520, 100}})) {
    const std::string size = fmt::format(" {}x{}x{}{}", shape.rows, shape.in, shape.out,
                                         shape.layout == kOutIn ? ", [out, in]" : "");
    cases.add("Linear" + size, [=](Trial& t) { check_linear(t, shape); });
    cases.add("LinearBackward" + size,
              [=](Trial& t) { check_linear_backward(t, shape, t.random(shape.rows, shape.in, 2)); });
  }
  if (cases.wide_shapes) {
    cases.add("Linear, wide", [](Trial& t) { check_linear(t, {130, 576, 512}); });
    cases.add("LinearBackward, wide",
              [](Trial& t) { check_linear_backward(t, {130, 512, 512}, t.random(130, 512, 2)); });
  }
  cases.add("LinearBackward with GELU at extremes", check_gelu_slope_at_extremes);
  cases.add("Linear with special values", check_special_rows);

  for (const HeadShape shape :
       cases.shapes<HeadShape>({{1, 8, 65, 1}, {7, 33, 11, 7}, {12, 16, 128, 12}}, {{256, 32, 65, 256},
                                                                                    {530, 24, 300, 256},
                                                                                    {600, 16, 70, 512},
                                                                                    {21, 264, 131, 21},
                                                                                    {5, 16, 50257, 5}})) {
    const std::string size = fmt::format(" {}x{}x{}", shape.rows, shape.width, shape.vocab);
    cases.add("Logits" + size, [=](Trial& t) { check_logits(t, shape); });
    cases.add("HeadLoss" + size, [=](Trial& t) { check_head_loss(t, shape); });
  }
  cases.add("HeadLoss with nothing scored", check_nothing_scored);
  cases.add("HeadLoss with logits near -120", [](Trial& t) { check_predictions(t, -120); });
  cases.add("HeadLoss with logits near 96", [](Trial& t) { check_predictions(t, 96); });
  cases.add("Workspace as rows shrink", check_workspace_never_grows);
}

}  // namespace gptsmith::test
