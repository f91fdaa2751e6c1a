#include <fmt/format.h>

#include <cmath>

#include "support/cases.h"

namespace gptsmith::test {
namespace {

struct AdapterShape {
  int64_t rows;
  int64_t width;
  int64_t rank;
};

// Each of an adapter's products, on some columns of wider matrices.
void check_low_rank(Trial& t, AdapterShape shape) {
  const auto [rows, width, rank] = shape;
  const DType dtype = t.traits().activations;
  const ConstTensor wide = t.activations(rows, width + 8).slice_columns(8, width);
  const ConstTensor thin = t.activations(rows, 2 * rank).slice_columns(rank, rank);
  const ConstTensor down = t.input(t.traits().matrices, t.random(rank, width));
  const ConstTensor up = t.input(t.traits().matrices, t.random(width, rank));
  const auto check = [&](const char* name, LowRankProduct op, DType type, int64_t out_rows, int64_t columns) {
    const Tensor whole = t.variable(type, t.random(out_rows, columns + 16));
    op.out = whole.slice_columns(8, columns);
    t.run(op);
    t.record(name, whole, Accuracy::product);
  };
  check("x A'", {.left = wide, .right = down, .transpose_right = true, .scale = 0.5F}, dtype, rows, rank);
  check("inner B'", {.left = thin, .right = up, .transpose_right = true, .write = Write::accumulate}, dtype,
        rows, width);
  check("d_out B", {.left = wide, .right = up, .scale = 2}, dtype, rows, rank);
  check("d_inner A", {.left = thin, .right = down, .write = Write::accumulate}, dtype, rows, width);
  check("d_B", {.left = wide, .transpose_left = true, .right = thin}, DType::f32, width, rank);
  check("d_A", {.left = thin, .transpose_left = true, .right = wide, .write = Write::accumulate}, DType::f32,
        rank, width);
}

// The input's gradient alone, through weights in bf16 where the back end reads those.
void check_frozen_layers(Trial& t, int64_t rows, int64_t width, DType frozen) {
  const LinearBackward linear{.input = t.activations(rows, width),
                              .weight = t.input(frozen, t.random(24, width)),
                              .d_out = t.activations(rows, 24),
                              .d_input = t.output(rows, width),
                              .layout = WeightLayout::out_in};
  t.run(linear);
  t.record("a linear layer's d_input", linear.d_input, Accuracy::product);
  const GeluBackward gelu{.input = linear.input,
                          .gradient = t.variable(t.traits().activations, t.random(rows, width))};
  t.run(gelu);
  t.record("through GELU", gelu.gradient, Accuracy::elementwise);
  const LayerNormBackward norm{.input = linear.input,
                               .gain = t.input(DType::f32, t.random(1, width)),
                               .d_out = t.activations(rows, width),
                               .d_input = t.output(rows, width),
                               .write_input = Write::overwrite};
  t.run(norm);
  t.record("a norm's d_input", norm.d_input, Accuracy::elementwise);
}

void check_head_variants(Trial& t, int64_t rows, int64_t vocab, DType frozen) {
  constexpr int64_t kWidth = 24;
  const auto table_of = [&](int64_t width) {
    Matrix table = t.random(vocab, width, 1 / std::sqrt(width));
    table.rows = padded_vocab(vocab);
    table.values.resize(static_cast<size_t>(table.count()));
    return table;
  };
  Matrix targets = t.random_indices(rows, vocab);
  for (int64_t i = 1; i < rows; i += 4) targets[i] = kIgnoredTarget;
  const int64_t chunk = std::min(rows, kHeadGranule);
  const HeadLoss plain{.hidden = t.activations(rows, kWidth),
                       .token_table = t.input(frozen, table_of(kWidth)),
                       .vocab = vocab,
                       .targets = t.input(DType::i32, targets),
                       .logits = t.output(chunk, padded_vocab(vocab)),
                       .losses = t.poisoned(DType::f32, rows, 1),
                       .scale = 0.37F,
                       .d_hidden = t.output(rows, kWidth)};
  HeadLoss weighted = plain;
  weighted.weights = t.input(DType::f32, t.random(rows, 1));
  t.run(weighted);
  t.record("weighted, with a frozen table: d_hidden", plain.d_hidden, Accuracy::product);

  HeadLoss taught = plain;
  taught.token_table = t.input(t.traits().matrices, table_of(kWidth));
  taught.d_token_table = t.poisoned(DType::f32, padded_vocab(vocab), kWidth);
  taught.teacher_hidden = t.activations(rows, 40);
  taught.teacher_table = t.input(frozen, table_of(40));
  taught.teacher_logits = t.output(chunk, padded_vocab(vocab));
  t.run(taught);
  t.record("taught: losses", taught.losses, Accuracy::product);
  t.record("taught: d_hidden", taught.d_hidden, Accuracy::product);
  t.record("taught: d_token_table", taught.d_token_table, Accuracy::product);
  taught.d_hidden = taught.d_token_table = {};
  t.run(taught);
  t.record("taught: losses alone", taught.losses, Accuracy::product);
}

}  // namespace

void add_tuning_cases(Cases& cases) {
  for (const AdapterShape shape : cases.shapes<AdapterShape>({{1, 7, 1}, {19, 40, 8}, {5, 33, 20}},
                                                             {{70, 200, 16}, {130, 64, 48}, {33, 90, 70}})) {
    const std::string size = fmt::format(" {}x{}x{}", shape.rows, shape.width, shape.rank);
    cases.add("LowRankProduct" + size, [=](Trial& t) { check_low_rank(t, shape); });
  }
  // The reference runs each case too, so the type is chosen by what both know.
  const auto frozen_type = [takes_any = cases.takes_frozen_types](const Trial& t) {
    return takes_any ? DType::bf16 : t.traits().matrices;
  };
  for (const int64_t rows : cases.shapes<int64_t>({7}, {300})) {
    cases.add(fmt::format("Frozen layers, {} rows", rows),
              [=](Trial& t) { check_frozen_layers(t, rows, 40, frozen_type(t)); });
    cases.add(fmt::format("HeadLoss with weights or a teacher, {} rows", rows),
              [=](Trial& t) { check_head_variants(t, rows, 4 * rows + 1, frozen_type(t)); });
  }
}

}  // namespace gptsmith::test
