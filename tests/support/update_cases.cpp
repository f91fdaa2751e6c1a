#include <cmath>

#include "core/error.h"
#include "support/cases.h"

namespace gptsmith::test {
namespace {

// Weights as small as the update, so that its error is not hidden. Moments are exact in bf16.
struct OptimizerState {
  Matrix weights;
  Matrix gradients;
  Matrix first_moment;
  Matrix second_moment;

  OptimizerState(Trial& t, int64_t count, double scale)
      : weights(t.random(1, count, 0.02)),
        gradients(t.random(1, count, scale)),
        first_moment(t.random(1, count, scale)),
        second_moment(t.random(1, count, scale)) {
    for (double& m : first_moment.values) m = from_bf16(to_bf16(static_cast<float>(m)));
    for (double& v : second_moment.values)
      v = from_bf16(to_bf16(static_cast<float>(v * v + scale * scale / 4)));
    gradients[1] = first_moment[1] = second_moment[1] = 0;
  }

  AdamW step(Trial& t, DType moments) const {
    return {
        .weights = t.variable(DType::f32, weights),
        .gradients = t.input(DType::f32, gradients),
        .first_moment = t.variable(moments, first_moment),
        .second_moment = t.variable(moments, second_moment),
        .low_precision_copy = moments == DType::f32 ? Tensor{} : t.poisoned(DType::bf16, 1, weights.columns),
        .gradient_scale = 0.7F,
        .rate = 0.02F,
        .beta1 = 0.9F,
        .beta2 = 0.95F,
        .epsilon = 1e-8F,
        .decay = 0.1F,
        .correction1 = 0.271F,
        .correction2 = 0.142625F,
        .rounding = RandomStream(3, Purpose::rounding),
        .first_index = (int64_t{1} << 32) + 128};
  }
};

AdamW part_of(AdamW op, int64_t first, int64_t count) {
  for (Tensor* tensor : {&op.weights, &op.first_moment, &op.second_moment, &op.low_precision_copy}) {
    if (*tensor) *tensor = tensor->slice(first, count);
  }
  op.gradients = op.gradients.slice(first, count);
  op.first_index += first;
  return op;
}

AdamW run_whole_and_split(Trial& t, const OptimizerState& state, DType moments) {
  const AdamW whole = state.step(t, moments);
  t.run(whole);
  t.record("weights", whole.weights, Accuracy::elementwise);
  t.record("first_moment", whole.first_moment, Accuracy::elementwise);
  t.record("second_moment", whole.second_moment, Accuracy::elementwise);

  const AdamW split = state.step(t, moments);
  t.run(part_of(split, 0, 64));
  t.run(part_of(split, 64, state.weights.columns - 64));
  t.require_same_bits("weights of a split buffer", split.weights, whole.weights);
  t.require_same_bits("first_moment of a split buffer", split.first_moment, whole.first_moment);
  t.require_same_bits("second_moment of a split buffer", split.second_moment, whole.second_moment);
  return whole;
}

Tensor rounded_with_noise(Trial& t, const AdamW& op, const Tensor& moment, int64_t draw) {
  Matrix values = t.read(moment);
  for (int64_t e = 0; e < values.count(); ++e) {
    const uint16_t noise = op.rounding.bits16(2 * (op.first_index + e) + draw);
    values[e] = from_bf16(to_bf16(static_cast<float>(values[e]), noise));
  }
  return t.input(DType::bf16, values);
}

void check_adamw(Trial& t, int64_t count, double scale) {
  const OptimizerState state(t, count, scale);
  const AdamW full = run_whole_and_split(t, state, DType::f32);
  const AdamW low_precision = run_whole_and_split(t, state, DType::bf16);
  t.require_same_bits("low_precision_copy", low_precision.low_precision_copy,
                      t.input(DType::bf16, t.read(low_precision.weights)));
  t.require_same_bits("rounding of m", low_precision.first_moment,
                      rounded_with_noise(t, full, full.first_moment, 0));
  t.require_same_bits("rounding of v", low_precision.second_moment,
                      rounded_with_noise(t, full, full.second_moment, 1));
}

// Of every three granules, one has no gradient, and one has it in a single element.
void check_lazy_adamw(Trial& t, int64_t count) {
  OptimizerState state(t, count, 0.1);
  for (int64_t e = 0; e < count; ++e) {
    const int64_t kind = e / kUpdateGranule % 3;
    if (kind == 0 || (kind == 1 && e % kUpdateGranule != 61)) state.gradients[e] = e % 2 == 0 ? 0.0 : -0.0;
  }
  AdamW op = state.step(t, DType::f32);
  op.is_lazy = true;
  t.run(op);
  t.record("weights", op.weights, Accuracy::elementwise);
  t.record("first_moment", op.first_moment, Accuracy::elementwise);
  t.record("second_moment", op.second_moment, Accuracy::elementwise);
  t.record("an idle granule", op.weights.slice(0, kUpdateGranule), Accuracy::exact);
}

void check_summarize(Trial& t, int64_t rows) {
  const auto summarize = [&](const ConstTensor& values) {
    const Summarize op{.values = values,
                       .sum_squares = t.poisoned(DType::f32, values.rows, 1),
                       .checksums = t.poisoned(DType::i32, values.rows, 1)};
    t.run(op);
    return op;
  };
  const Summarize whole = summarize(t.input(DType::f32, t.random(rows, kSummaryBlock)));
  t.record("sum_squares", whole.sum_squares, Accuracy::elementwise);
  t.record("checksums", whole.checksums, Accuracy::exact);
  const Summarize last = summarize(whole.values.slice_rows(rows - 1, 1));
  t.require_same_bits("a row alone", last.sum_squares, whole.sum_squares.slice_rows(rows - 1, 1));

  Matrix spoiled(2, kSummaryBlock);
  spoiled(0, 77) = std::nan("");
  spoiled(1, kSummaryBlock - 1) = -HUGE_VAL;
  for (const double sum : t.read(summarize(t.input(DType::f32, spoiled)).sum_squares).values) {
    if (std::isfinite(sum)) throw Error("a row that holds NaN or infinity gave {}", sum);
  }
}

// The three products of a round of Muon, for a wide or a tall matrix.
void check_multiply(Trial& t, int64_t rows, int64_t columns) {
  const bool is_wide = rows <= columns;
  const int64_t side = std::min(rows, columns);
  const Tensor x = t.activations(rows, columns);
  const Tensor square = t.activations(side, side);
  const auto check = [&](const char* name, const Multiply& op) {
    t.run(op);
    t.record(name, op.out, Accuracy::product);
  };
  check("gram", {.left = x,
                 .transpose_left = !is_wide,
                 .right = x,
                 .transpose_right = is_wide,
                 .out = t.output(side, side)});
  check("square", {.left = square,
                   .right = square,
                   .scale = 2,
                   .addend = square,
                   .addend_scale = -4.75F,
                   .out = t.output(side, side)});
  check("mixed", {.left = is_wide ? square : x,
                  .right = is_wide ? x : square,
                  .addend = x,
                  .addend_scale = 3.5F,
                  .out = t.output(rows, columns)});
}

void check_normalize(Trial& t, int64_t count) {
  for (const double scale : {1e-6, 0.0}) {
    const Normalize op{.input = t.input(DType::f32, t.random(1, count, scale)), .out = t.output(1, count)};
    t.run(op);
    t.record("out", op.out, Accuracy::elementwise);
  }
}

void check_blend(Trial& t, int64_t count) {
  const Blend op{.source = t.input(DType::f32, t.random(1, count)),
                 .weight = 0.3F,
                 .keep = 0.7F,
                 .target = t.variable(DType::f32, t.random(1, count))};
  t.run(op);
  t.record("target", op.target, Accuracy::exact);
}

void check_copy(Trial& t, int64_t count) {
  Matrix values = t.random(1, count);
  values[0] = 1 + 0x1p-8;  // Ties, in bf16 and in f16.
  values[1] = 1 + 0x3p-8;
  values[2] = 1 + 0x1p-11;
  values[3] = 3e-6;  // Subnormal in f16.
  for (const DType from : {DType::f32, DType::bf16, DType::f16}) {
    for (const DType to : {DType::f32, DType::bf16, DType::f16}) {
      const Copy op{.source = t.input(from, values), .target = t.poisoned(to, count, 1)};
      t.run(op);
      t.record(fmt::format("{} to {}", name_of(from), name_of(to)), op.target, Accuracy::exact);
    }
  }
}

void check_zero(Trial& t, int64_t count) {
  for (const DType dtype : {DType::f32, DType::bf16, DType::i32}) {
    const Zero op{.target = t.poisoned(dtype, 1, count)};
    t.run(op);
    t.record(std::string(name_of(dtype)), op.target, Accuracy::exact);
  }
}

}  // namespace

void add_update_cases(Cases& cases) {
  for (const int64_t count : cases.shapes<int64_t>({192}, {70016})) {
    cases.add(fmt::format("AdamW {}", count), [=](Trial& t) { check_adamw(t, count, 0.1); });
  }
  cases.add("AdamW, lazy", [](Trial& t) { check_lazy_adamw(t, 41 * kUpdateGranule); });
  // Gradients as small as epsilon show where it is added.
  cases.add("AdamW with tiny gradients", [](Trial& t) { check_adamw(t, 128, 1e-8); });
  for (const int64_t rows : cases.shapes<int64_t>({2}, {37})) {
    cases.add(fmt::format("Summarize {}", rows), [=](Trial& t) { check_summarize(t, rows); });
  }
  using Shape = std::pair<int64_t, int64_t>;
  for (const Shape& shape : cases.shapes<Shape>({{5, 15}, {64, 16}}, {{128, 384}, {400, 100}})) {
    cases.add(fmt::format("Multiply {}x{}", shape.first, shape.second),
              [=](Trial& t) { check_multiply(t, shape.first, shape.second); });
  }
  for (const int64_t count : cases.shapes<int64_t>({5, 4099}, {1500001})) {
    cases.add(fmt::format("Normalize {}", count), [=](Trial& t) { check_normalize(t, count); });
  }
  for (const int64_t count : cases.shapes<int64_t>({5, 131}, {70001})) {
    cases.add(fmt::format("Blend {}", count), [=](Trial& t) { check_blend(t, count); });
    cases.add(fmt::format("Copy {}", count), [=](Trial& t) { check_copy(t, count); });
    cases.add(fmt::format("Zero {}", count), [=](Trial& t) { check_zero(t, count); });
  }
}

}  // namespace gptsmith::test
