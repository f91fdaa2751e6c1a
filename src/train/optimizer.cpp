#include "train/optimizer.h"

#include <cmath>

namespace gptsmith {

// Matrices decay; the biases and gains that follow them in each group do not. Group 0 is the embeddings.
Optimizer::Optimizer(Backend& backend, const Cluster& cluster, const ParameterTable& table,
                     const ParameterShare& share, const OptimizerSettings& settings)
    : backend_(backend), settings_(settings) {
  const bool has_muon = settings.algorithm == Algorithm::muon;
  RuleParts muon_parts;
  for (size_t group = 0; group < share.pieces.size(); ++group) {
    const OwnedPiece& piece = share.pieces[group];
    const int64_t matrices_end = table.groups()[group].matrices_end;
    (has_muon && group > 0 ? muon_parts : adamw_parts_).add(piece.part(piece.before(matrices_end)), true);
    adamw_parts_.add(piece.part(piece.from(matrices_end)), false);
  }
  first_moment_ = Storage(backend, settings.state, adamw_parts_.size);
  second_moment_ = Storage(backend, settings.state, adamw_parts_.size);
  if (has_muon) muon_.emplace(backend, cluster, table, std::move(muon_parts), settings);
}

void Optimizer::apply(const Weights& weights, const Update& update) {
  ++updates_;
  for (const RulePart& part : adamw_parts_.list) apply_adamw(weights, update, part);
  if (muon_) muon_->apply(weights, update);
}

void Optimizer::apply_adamw(const Weights& weights, const Update& update, const RulePart& part) {
  const auto count = static_cast<double>(updates_);
  backend_.run(AdamW{.weights = part.piece.in(weights.master()),
                     .gradients = part.piece.in_share(update.gradients),
                     .first_moment = part.in_state(first_moment_),
                     .second_moment = part.in_state(second_moment_),
                     .narrow_copy = weights.narrow() ? part.piece.in(weights.narrow()) : Tensor(),
                     .gradient_scale = static_cast<float>(update.gradient_scale),
                     .rate = static_cast<float>(update.rate),
                     .beta1 = static_cast<float>(settings_.beta1),
                     .beta2 = static_cast<float>(settings_.beta2),
                     .epsilon = 1e-8F,
                     .decay = part.decays ? static_cast<float>(settings_.weight_decay) : 0,
                     .correction1 = static_cast<float>(1 - std::pow(settings_.beta1, count)),
                     .correction2 = static_cast<float>(1 - std::pow(settings_.beta2, count)),
                     .rounding = update.rounding,
                     .first_index = part.piece.begin});
}

std::vector<StatePiece> Optimizer::state() const {
  std::vector<StatePiece> pieces;
  adamw_parts_.describe("first_moment", first_moment_, pieces);
  adamw_parts_.describe("second_moment", second_moment_, pieces);
  if (muon_) muon_->describe_state(pieces);
  return pieces;
}

}  // namespace gptsmith
