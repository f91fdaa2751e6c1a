// Causal self-attention: out = x + projection(attention(rotate(qkv(norm(x))))).
// Shapes: N tokens, C channels, H query heads and K key-value heads of D channels.
#pragma once

#include <array>

#include "model/pass.h"

namespace gptsmith {

class AttentionLayer {
 public:
  struct Saved {
    Slot normed{Recompute::selective};     // [N, C]
    Slot before_qk_norm{Recompute::full};  // [N, (H + 2K) D], if there is such a norm
    Slot qkv{Recompute::full};             // [N, (H + 2K) D]
    Slot attended{Recompute::full};        // [N, H D]
    Slot log_sum_exp{Recompute::full};     // [N, H]

    auto slots() { return std::array{&normed, &before_qk_norm, &qkv, &attended, &log_sum_exp}; }
  };

  AttentionLayer(ParameterTable& table, const ModelConfig& config, int64_t layer)
      : heads_{.layer = layer,
               .count = config.heads,
               .kv_count = config.kv_heads,
               .size = config.head_size,
               .are_rotated = config.rotary.has_value()},
        norm_(table.add_norm(ParameterRole::attention_norm, layer, config.width)),
        qkv_(table.add_linear({.role = ParameterRole::qkv,
                               .layer = layer,
                               .in = config.width,
                               .out = (config.heads + 2 * config.kv_heads) * config.head_size,
                               .has_bias = config.biases.qkv,
                               .deviation = kWeightDeviation})),
        projection_{.linear = table.add_linear({.role = ParameterRole::attention_out,
                                                .layer = layer,
                                                .in = heads_.width(),
                                                .out = config.width,
                                                .has_bias = config.biases.attention_out,
                                                .deviation = branch_deviation(config)}),
                    .dropout_site = 2 * layer + 1} {
    if (!config.has_qk_norm) return;
    heads_.norms = {table.add_norm(ParameterRole::query_norm, layer, config.head_size),
                    table.add_norm(ParameterRole::key_norm, layer, config.head_size)};
  }

  void forward(Pass& pass, const ConstTensor& x, Saved& saved, Slot& out) const {
    pass.norm(saved.normed, x, norm_);
    pass.linear_rotate(saved.before_qk_norm, saved.qkv, saved.normed, qkv_, heads_);
    pass.attention(saved.attended, saved.log_sum_exp, saved.qkv, heads_);
    pass.add_projection(out, x, saved.attended, projection_);
  }

  // d_residual comes as the gradient of `out`, and leaves as that of `x`.
  void backward(Pass& pass, const ConstTensor& x, Saved saved, const Tensor& d_residual) const {
    const Buffer d_attended = pass.projection_backward(d_residual, saved.attended, projection_);
    const Buffer d_qkv =
        pass.attention_backward(d_attended, saved.attended, saved.log_sum_exp, saved.qkv, heads_);
    pass.rotate_backward(d_qkv, saved.before_qk_norm, heads_);
    const Buffer d_normed = pass.linear_backward(d_qkv, std::move(saved.normed), qkv_);
    pass.add_norm_backward(d_residual, d_normed, x, norm_);
  }

  // Of the forward pass, beyond the linear layers: two products, which see half the context on average.
  int64_t flops_per_token(int64_t context) const { return 2 * context * heads_.width(); }

 private:
  Heads heads_;
  Norm norm_;
  LinearLayer qkv_;        // C to (H + 2K) D
  Projection projection_;  // H D to C
};

}  // namespace gptsmith
