#include "train/optimizer.h"

#include <cmath>

namespace gptsmith {
namespace {

Treatment treatment_of(const ParameterInfo& parameter, const UpdateSettings& settings) {
  const bool is_token_embedding = parameter.role == ParameterRole::token_embedding;
  return {.decays = parameter.decays(),
          .rate_scale = is_token_embedding ? settings.embedding_rate_scale.value_or(1) : 1,
          .is_lazy = settings.embedding_update == EmbeddingUpdate::lazy &&
                     (is_token_embedding || parameter.role == ParameterRole::head)};
}

}  // namespace

Optimizer::Optimizer(Backend& backend, const Cluster& cluster, const ParameterTable& table,
                     const OptimizerShard& shard, const UpdateSettings& settings)
    : backend_(backend), settings_(settings) {
  const bool has_muon = settings.algorithm == Algorithm::muon;
  RuleParts muon_parts;
  for (const ParameterInfo& parameter : table.entries()) {
    RuleParts& parts = has_muon && Muon::updates(parameter) ? muon_parts : adamw_parts_;
    parts.add(shard.ranges[parameter.group].of(parameter), treatment_of(parameter, settings));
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
  const Treatment& treatment = part.treatment;  // Its rate does not change how fast it decays.
  backend_.run(
      AdamW{.weights = part.range.in(weights.master()),
            .gradients = part.range.in_shard(update.gradients),
            .first_moment = part.in_state(first_moment_),
            .second_moment = part.in_state(second_moment_),
            .low_precision_copy = weights.low_precision() ? part.range.in(weights.low_precision()) : Tensor(),
            .gradient_scale = static_cast<float>(update.gradient_scale),
            .rate = static_cast<float>(update.rate * treatment.rate_scale),
            .beta1 = static_cast<float>(settings_.beta1),
            .beta2 = static_cast<float>(settings_.beta2),
            .epsilon = 1e-8F,
            .decay = treatment.decays ? static_cast<float>(settings_.weight_decay / treatment.rate_scale) : 0,
            .correction1 = static_cast<float>(1 - std::pow(settings_.beta1, count)),
            .correction2 = static_cast<float>(1 - std::pow(settings_.beta2, count)),
            .rounding = update.rounding,
            .first_index = part.range.begin,
            .is_lazy = treatment.is_lazy});
}

std::vector<StateRange> Optimizer::state() const {
  std::vector<StateRange> ranges;
  adamw_parts_.describe("first_moment", first_moment_, ranges);
  adamw_parts_.describe("second_moment", second_moment_, ranges);
  if (muon_) muon_->describe_state(ranges);
  return ranges;
}

}  // namespace gptsmith
