#include <fmt/format.h>

#include <cmath>

#include "support/cases.h"

namespace gptsmith::test {
namespace {

void check_mixing(Trial& t, int64_t tokens, int64_t width, int64_t terms) {
  Matrix indices = t.random_indices(tokens * terms, 11);
  indices.rows = tokens;
  indices.columns = terms;
  const MixRows whole{.rows = t.activations(11, width),
                      .indices = t.input(DType::i32, indices),
                      .weights = t.input(DType::f32, t.random(tokens, terms)),
                      .residual = t.activations(tokens, width),
                      .out = t.output(tokens, width)};
  const Tensor both = t.variable(t.traits().activations, t.random(tokens, width));
  const MixRows in_place{.rows = whole.rows, .indices = whole.indices, .residual = both, .out = both};
  const MixRows scaling{.rows = whole.residual,
                        .weights = t.input(DType::f32, t.random(tokens, 1)),
                        .out = t.output(tokens, width)};
  for (const auto& [name, op] : {std::pair{"whole", whole}, {"in place", in_place}, {"scaling", scaling}}) {
    t.run(op);
    t.record(name, op.out, Accuracy::elementwise);
  }
  const DotRows dots{whole.residual, whole.rows, whole.indices, t.poisoned(DType::f32, tokens, terms)};
  t.run(dots);
  t.record("dots", dots.out, Accuracy::elementwise);

  const GatherRows weights{dots.out.view(0, tokens * terms, 1),
                           t.input(DType::i32, t.random_indices(9, tokens)), t.poisoned(DType::f32, 9, 1)};
  t.run(weights);
  t.record("f32 gathered", weights.out, Accuracy::elementwise);
}

void check_routing(Trial& t, int64_t tokens, int64_t experts, int64_t active, bool renormalizes) {
  Matrix scores = t.random(tokens, experts, 2);
  for (int64_t e = 0; e < experts; ++e) scores(0, e) = 1;  // Ties.
  Route route{.scores = t.input(t.traits().activations, scores),
              .renormalizes = renormalizes,
              .chosen = t.poisoned(DType::i32, tokens, active),
              .weights = t.poisoned(DType::f32, tokens, active)};
  t.run(route);
  t.record("chosen", route.chosen, Accuracy::exact);
  t.record("weights", route.weights, Accuracy::elementwise);
  const RouteBackward backward{.scores = route.scores,
                               .renormalizes = renormalizes,
                               .chosen = route.chosen,
                               .d_weights = t.input(DType::f32, t.random(tokens, active)),
                               .pressure = t.input(DType::f32, t.random(tokens, experts)),
                               .balance_scale = 0.7F,
                               .balance = t.gradient(DType::f32, tokens, 1, Write::accumulate),
                               .d_scores = t.output(tokens, experts)};
  t.run(backward);
  t.record("balance", backward.balance, Accuracy::elementwise);
  t.record("d_scores", backward.d_scores, Accuracy::elementwise);

  for (int64_t e = 0; e < experts; ++e) scores(0, e) = scores(1, e) = std::nan("");
  scores(1, experts - 1) = -HUGE_VAL;
  scores(2, 0) = std::nan("");
  route.scores = t.input(t.traits().activations, scores);
  t.run(route);
  t.record("chosen among NaN", route.chosen, Accuracy::exact);
}

void check_sampled_head(Trial& t, int64_t tokens, int64_t size, int64_t width) {
  Matrix targets = t.random_indices(tokens, size);
  for (int64_t i = 1; i < tokens; i += 3)
    targets[i] = static_cast<double>(i % 2 == 0 ? kIgnoredTarget : size);
  HeadLoss op{.hidden = t.activations(tokens, width, 1, 0.5),
              .token_table = t.input(t.traits().matrices, t.random(size, width, 1 / std::sqrt(width), 0.02)),
              .vocab = size,
              .targets = t.input(DType::i32, targets),
              .logits = t.output(std::min(tokens, kHeadGranule), size),
              .losses = t.poisoned(DType::f32, tokens, 1),
              .sample = {.log_weights = t.input(DType::f32, t.random(1, size, 1, 2)),
                         .target_logits = t.input(DType::f32, t.random(tokens, 1, 3, 5))}};
  t.run(op);
  t.record("losses alone", op.losses, Accuracy::product);
  op.scale = 0.37F;
  op.d_hidden = t.output(tokens, width);
  op.d_token_table = t.poisoned(DType::f32, size, width);
  op.sample.d_target_logits = t.poisoned(DType::f32, tokens, 1);
  t.run(op);
  t.record("losses", op.losses, Accuracy::product);
  t.record("d_hidden", op.d_hidden, Accuracy::product);
  t.record("d_token_table", op.d_token_table, Accuracy::product);
  t.record("d_target_logits", op.sample.d_target_logits, Accuracy::product);

  const Tensor rows = t.input(DType::i32, t.random_indices(size, 2 * size));
  const Tensor d_table = t.gradient(DType::f32, 2 * size, width, Write::accumulate);
  t.run(EmbedBackward{rows, rows, t.input(DType::f32, t.random(size, width)), d_table});
  t.record("f32 rows added to the table", d_table, Accuracy::elementwise);
}

void check_part(Trial& t) {
  Linear op{.input = t.activations(40, 128),
            .weight = t.input(t.traits().matrices, t.random(64, 128)),
            .out = t.output(40, 64),
            .layout = WeightLayout::out_in,
            .is_part = true};
  t.run(op);
  const Tensor among_many = op.out.slice_rows(0, 2);
  op.input = op.input.slice_rows(0, 2);
  op.out = t.output(2, 64);
  t.run(op);
  t.record("out", op.out, Accuracy::product);
  if (t.traits().host_memory) t.require_same_bits("two rows alone", op.out, among_many);
}

}  // namespace

void add_sparse_cases(Cases& cases) {
  using Shape = std::array<int64_t, 3>;
  for (const Shape& s : cases.shapes<Shape>({{1, 1, 1}, {13, 37, 3}}, {{300, 520, 2}})) {
    cases.add(fmt::format("MixRows and DotRows {}x{}x{}", s[0], s[1], s[2]),
              [=](Trial& t) { check_mixing(t, s[0], s[1], s[2]); });
  }
  for (const Shape& s : cases.shapes<Shape>({{3, 2, 2}, {70, 5, 1}, {9, 19, 3}}, {{600, 128, 8}})) {
    for (const bool renormalizes : {false, true}) {
      cases.add(fmt::format("Route {}x{}x{} {}", s[0], s[1], s[2], renormalizes),
                [=](Trial& t) { check_routing(t, s[0], s[1], s[2], renormalizes); });
    }
  }
  for (const Shape& s : cases.shapes<Shape>({{9, 64, 24}}, {{300, 1088, 40}})) {
    cases.add(fmt::format("HeadLoss of a sample {}x{}x{}", s[0], s[1], s[2]),
              [=](Trial& t) { check_sampled_head(t, s[0], s[1], s[2]); });
  }
  cases.add("Linear on a part", check_part);
}

}  // namespace gptsmith::test
