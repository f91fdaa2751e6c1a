// The feed-forward network: out = x + down(activation(up(norm(x)))). The activation is GELU, or SwiGLU,
// for which `up` gives a gate as well.
// Shapes: N tokens, C channels, F hidden channels.
#pragma once

#include <array>

#include "model/pass.h"

namespace gptsmith {

class MlpLayer {
 public:
  struct Saved {
    Slot normed{Recompute::selective};     // [N, C]
    Slot hidden{Recompute::full};          // [N, F], or gated [N, 2F]
    Slot activated{Recompute::selective};  // [N, F]

    auto slots() { return std::array{&normed, &hidden, &activated}; }
  };

  MlpLayer(ParameterTable& table, const ModelConfig& config, int64_t layer)
      : is_gated_(config.has_gated_mlp),
        norm_(table.add_norm(ParameterRole::mlp_norm, layer, config.width)),
        up_(table.add_linear({.role = ParameterRole::mlp_up,
                              .layer = layer,
                              .in = config.width,
                              .out = (is_gated_ ? 2 : 1) * config.mlp_width,
                              .has_bias = config.biases.mlp,
                              .deviation = kWeightDeviation})),
        down_{.linear = table.add_linear({.role = ParameterRole::mlp_down,
                                          .layer = layer,
                                          .in = config.mlp_width,
                                          .out = config.width,
                                          .has_bias = config.biases.mlp,
                                          .deviation = branch_deviation(config)}),
              .dropout_site = 2 * layer + 2} {}

  void forward(Pass& pass, const ConstTensor& x, Saved& saved, Slot& out) const {
    pass.norm(saved.normed, x, norm_);
    if (is_gated_) {
      pass.linear_swiglu(saved.hidden, saved.activated, saved.normed, up_);
    } else {
      pass.linear_gelu(saved.hidden, saved.activated, saved.normed, up_);
    }
    pass.add_projection(out, x, saved.activated, down_);
  }

  // d_residual comes as the gradient of `out`, and leaves as that of `x`.
  void backward(Pass& pass, const ConstTensor& x, Saved saved, const Tensor& d_residual) const {
    const Buffer d_hidden =
        is_gated_
            ? pass.swiglu_backward(pass.projection_backward(d_residual, std::move(saved.activated), down_),
                                   std::move(saved.hidden))
            : pass.projection_backward(d_residual, std::move(saved.activated), down_, saved.hidden);
    const Buffer d_normed = pass.linear_backward(d_hidden, std::move(saved.normed), up_);
    pass.add_norm_backward(d_residual, d_normed, x, norm_);
  }

 private:
  bool is_gated_;
  Norm norm_;
  LinearLayer up_;   // C to F, or gated 2F
  Projection down_;  // F to C
};

}  // namespace gptsmith
