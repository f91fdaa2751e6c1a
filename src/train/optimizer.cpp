#include "train/optimizer.h"

#include <cmath>

namespace gptsmith {

void Optimizer::apply(const Weights& weights, const Update& update) {
  const auto count = static_cast<double>(++updates_);
  const auto update_piece = [&](const OwnedPiece& piece, double decay) {
    if (piece.length == 0) return;
    backend_.run(AdamW{.weights = piece.in(weights.master()),
                       .gradients = piece.in_share(update.gradients),
                       .first_moment = piece.in_share(first_moment_),
                       .second_moment = piece.in_share(second_moment_),
                       .narrow_copy = weights.narrow() ? piece.in(weights.narrow()) : Tensor(),
                       .gradient_scale = static_cast<float>(update.gradient_scale),
                       .rate = static_cast<float>(update.rate),
                       .beta1 = static_cast<float>(settings_.beta1),
                       .beta2 = static_cast<float>(settings_.beta2),
                       .epsilon = 1e-8F,
                       .decay = static_cast<float>(decay),
                       .correction1 = static_cast<float>(1 - std::pow(settings_.beta1, count)),
                       .correction2 = static_cast<float>(1 - std::pow(settings_.beta2, count)),
                       .rounding = update.rounding,
                       .first_index = piece.begin});
  };

  // Matrices decay; the biases and gains that follow them in each group do not.
  for (size_t group = 0; group < share_.pieces.size(); ++group) {
    const OwnedPiece& piece = share_.pieces[group];
    const int64_t matrices_end = weights.table().groups()[group].matrices_end;
    const int64_t decaying = std::clamp<int64_t>(matrices_end - piece.begin, 0, piece.length);
    update_piece({{piece.begin, decaying}, piece.offset}, settings_.weight_decay);
    update_piece({{piece.begin + decaying, piece.length - decaying}, piece.offset + decaying}, 0);
  }
}

}  // namespace gptsmith
