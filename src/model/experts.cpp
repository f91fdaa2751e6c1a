#include "model/experts.h"

namespace gptsmith {
namespace {

// Those of a buffer with `each` rows for a token.
RowCount rows_for(const Pass& pass, int64_t each) {
  return {each * pass.batch().rows.actual, each * pass.batch().rows.most};
}

}  // namespace

ExpertsLayer::ExpertsLayer(ParameterTable& table, const ModelConfig& config, int64_t layer)
    : config_(config.experts.value()),
      layer_(layer),
      dropout_site_(2 * layer + 2),
      hidden_width_(config.mlp_width),
      norm_(table.add_norm(ParameterRole::mlp_norm, layer, config.width)),
      router_(table.add_linear(
          {ParameterRole::router, layer, config.width, config_.count, false, kWeightDeviation})) {
  for (int64_t expert = 0; expert < config_.count; ++expert) {
    const LinearLayer up = table.add_linear(
        {ParameterRole::mlp_up, layer, config.width, 2 * hidden_width_, false, kWeightDeviation, expert});
    const LinearLayer down = table.add_linear({ParameterRole::mlp_down, layer, hidden_width_, config.width,
                                               false, branch_deviation(config), expert});
    experts_.push_back({up, down});
  }
}

void ExpertsLayer::forward(Pass& pass, const ConstTensor& x, Saved& saved, Slot& out) const {
  pass.norm(saved.normed, x, norm_);
  pass.linear(saved.scores, saved.normed, router_);
  route(pass, saved);
  ask_experts(pass, saved);
  pass.add_mixture(out, x, {.rows = saved.answers, .indices = saved.rows, .weights = saved.weights},
                   dropout_site_);
}

void ExpertsLayer::backward(Pass& pass, const ConstTensor& x, Saved saved, const Tensor& d_residual) const {
  const Buffer masked = pass.through_dropout(d_residual, dropout_site_);
  const ConstTensor d_mixed = masked ? Tensor(masked) : d_residual;
  const Buffer d_weights = pass.context().arena.take(DType::f32, pass.batch().rows, config_.active);
  pass.run(DotRows{.input = d_mixed, .rows = saved.answers, .indices = saved.rows, .out = d_weights});
  experts_backward(pass, d_mixed, saved);  // It leaves the gradients of their inputs in `answers`.
  const Buffer d_scores = route_backward(pass, d_weights, saved);
  const Buffer d_normed = pass.linear_backward(d_scores, std::move(saved.normed), router_);
  pass.run(MixRows{.rows = saved.answers, .indices = saved.rows, .residual = d_normed, .out = d_normed});
  pass.add_norm_backward(d_residual, d_normed, x, norm_);
}

// The host sorts the choices, because it must know each expert's share to issue its products.
void ExpertsLayer::route(Pass& pass, Saved& saved) const {
  if (!pass.claim(saved.chosen, DType::i32, pass.batch().rows, config_.active)) return;
  pass.claim(saved.weights, DType::f32, pass.batch().rows, config_.active);
  pass.run(Route{.scores = saved.scores,
                 .renormalizes = config_.renormalizes,
                 .chosen = saved.chosen,
                 .weights = saved.weights});

  // A rehearsal downloads nothing. It then sees the case that needs most memory: all tokens choose alike.
  std::vector<int32_t> chosen(saved.chosen.count());
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = static_cast<int32_t>(i % config_.active);
  Backend& backend = pass.context().backend;
  backend.download(saved.chosen, chosen.data());
  if (BalanceLoss* balance = pass.balance()) balance->count(layer_, chosen);

  const Dispatch dispatch(chosen, config_);
  saved.groups = dispatch.groups;
  pass.claim(saved.choices, DType::i32, rows_for(pass, config_.active), 1);
  pass.claim(saved.tokens, DType::i32, rows_for(pass, config_.active), 1);
  pass.claim(saved.rows, DType::i32, pass.batch().rows, config_.active);
  backend.upload(dispatch.choices.data(), saved.choices);
  backend.upload(dispatch.tokens.data(), saved.tokens);
  backend.upload(dispatch.rows.data(), saved.rows);
}

// An expert does all its work before the next begins, while its activations are in the cache.
void ExpertsLayer::ask_experts(Pass& pass, Saved& saved) const {
  const DType type = saved.normed.dtype;
  if (!pass.claim(saved.hidden, type, rows_for(pass, config_.active), 2 * hidden_width_)) return;
  pass.claim(saved.answers, type, rows_for(pass, config_.active), saved.normed.columns);
  const Buffer input_room = pass.take(saved.normed.columns);
  const Buffer activation_room = pass.take(hidden_width_);
  const ExpertRows& groups = saved.groups;
  for (int64_t e = 0; e < config_.count; ++e) {
    if (groups.count_of(e) == 0) continue;
    const Tensor inputs = input_room.slice_rows(0, groups.count_of(e));
    const Tensor activated = activation_room.slice_rows(0, groups.count_of(e));
    const Tensor hidden = groups.of(e, saved.hidden);
    pass.run(GatherRows{saved.normed, groups.of(e, saved.tokens), inputs});
    pass.linear_on_part(hidden, inputs, experts_[e].up);
    pass.run(SwiGlu{.input = hidden, .out = activated});
    pass.linear_on_part(groups.of(e, saved.answers), activated, experts_[e].down);
  }
}

// Each gradient takes the place of an activation that is spent.
void ExpertsLayer::experts_backward(Pass& pass, const ConstTensor& d_mixed, const Saved& saved) const {
  const ExpertRows& groups = saved.groups;
  const Buffer weights = pass.context().arena.take(DType::f32, rows_for(pass, config_.active), 1);
  pass.run(GatherRows{saved.weights.view(0, weights.rows, 1), saved.choices, weights});

  const Buffer input_room = pass.take(saved.normed.columns);
  const Buffer activation_room = pass.take(hidden_width_);
  for (int64_t e = 0; e < config_.count; ++e) {
    if (groups.count_of(e) == 0) {
      for (const LinearLayer* layer : {&experts_[e].up, &experts_[e].down}) pass.leave_unused(*layer);
      continue;
    }
    const Tensor inputs = input_room.slice_rows(0, groups.count_of(e));
    const Tensor activated = activation_room.slice_rows(0, groups.count_of(e));
    const Tensor tokens = groups.of(e, saved.tokens);
    const Tensor hidden = groups.of(e, saved.hidden);
    const Tensor& d_answers = inputs;
    pass.run(MixRows{.rows = d_mixed, .indices = tokens, .weights = groups.of(e, weights), .out = d_answers});
    if (pass.gradient(experts_[e].down.weight)) pass.run(SwiGlu{.input = hidden, .out = activated});
    pass.linear_backward_on_part(activated, d_answers, activated, experts_[e].down);
    pass.run(SwiGluBackward{.input = hidden, .d_out = activated, .d_input = hidden});
    pass.run(GatherRows{saved.normed, tokens, inputs});
    pass.linear_backward_on_part(groups.of(e, saved.answers), hidden, inputs, experts_[e].up);
  }
}

Buffer ExpertsLayer::route_backward(Pass& pass, const ConstTensor& d_weights, const Saved& saved) const {
  Buffer d_scores = pass.take(config_.count);
  RouteBackward backward{.scores = saved.scores,
                         .renormalizes = config_.renormalizes,
                         .chosen = saved.chosen,
                         .d_weights = d_weights,
                         .d_scores = d_scores};
  pass.balance()->add_to(backward);
  pass.run(backward);
  return d_scores;
}

}  // namespace gptsmith
