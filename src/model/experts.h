// A mixture of experts, in place of the MLP. A router sends each token to k of E gated MLPs:
//
//   out = x + the sum over the chosen experts of weight * expert(norm(x))
//
// The tokens are grouped by expert, and each group takes the usual products, so an expert that no token chose
// is never read. Shapes: N tokens, C channels, F hidden channels in each expert.
#pragma once

#include <array>

#include "model/pass.h"
#include "model/routing.h"

namespace gptsmith {

class ExpertsLayer {
 public:
  // An expert's inputs and activations are not kept: rebuilding them is no slower than reading them back.
  struct Saved {
    Slot normed{Recompute::selective};  // [N, C]
    Slot scores{Recompute::full};       // [N, E]
    Slot chosen{Recompute::full};       // [N, k] i32
    Slot weights{Recompute::full};      // [N, k] f32
    Slot choices{Recompute::full};      // [N k, 1] i32: these three are a Dispatch's
    Slot tokens{Recompute::full};       // [N k, 1] i32
    Slot rows{Recompute::full};         // [N, k] i32
    Slot hidden{Recompute::full};       // [N k, 2F], in its order
    Slot answers{Recompute::full};      // [N k, C], likewise
    ExpertRows groups;

    auto slots() {
      return std::array{&normed, &scores, &chosen, &weights, &choices, &tokens, &rows, &hidden, &answers};
    }
  };

  ExpertsLayer(ParameterTable& table, const ModelConfig& config, int64_t layer);

  void forward(Pass& pass, const ConstTensor& x, Saved& saved, Slot& out) const;
  // d_residual comes as the gradient of `out`, and leaves as that of `x`.
  void backward(Pass& pass, const ConstTensor& x, Saved saved, const Tensor& d_residual) const;

 private:
  struct Expert {
    LinearLayer up;    // C to 2F
    LinearLayer down;  // F to C
  };

  void route(Pass& pass, Saved& saved) const;
  void ask_experts(Pass& pass, Saved& saved) const;
  void experts_backward(Pass& pass, const ConstTensor& d_mixed, const Saved& saved) const;
  Buffer route_backward(Pass& pass, const ConstTensor& d_weights, const Saved& saved) const;

  ExpertsConfig config_;
  int64_t layer_;
  int64_t dropout_site_;
  int64_t hidden_width_;
  Norm norm_;
  LinearLayer router_;  // C to E
  std::vector<Expert> experts_;
};

}  // namespace gptsmith
