#include "model/routing.h"

#include <numeric>

namespace gptsmith {

// A counting sort.
Dispatch::Dispatch(std::span<const int32_t> chosen, const ExpertsConfig& experts)
    : choices(chosen.size()), tokens(chosen.size()), rows(chosen.size()) {
  std::vector<int64_t>& starts = groups.starts;
  starts.resize(experts.count + 1);
  for (const int32_t expert : chosen) ++starts.at(expert + 1);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<int64_t> next = starts;
  for (int32_t choice = 0; choice < std::ssize(chosen); ++choice) {
    const int64_t row = next[chosen[choice]]++;
    choices[row] = choice;
    tokens[row] = choice / static_cast<int32_t>(experts.active);
    rows[choice] = static_cast<int32_t>(row);
  }
}

BalanceLoss::BalanceLoss(const ModelConfig& config, std::span<const Sequence> sequences,
                         std::vector<double> weights)
    : experts_(config.experts.value()),
      layers_(config.layers),
      sequences_(sequences),
      weights_(std::move(weights)),
      load_(layers_ * experts_.count),
      by_sequence_(sequences.size() * experts_.count) {}

void BalanceLoss::count(int64_t layer, std::span<const int32_t> chosen) {
  if (layer < layers_counted_) return;
  ++layers_counted_;
  for (int64_t index = 0; index < std::ssize(sequences_); ++index) {
    if (weights_[index] == 0) continue;
    const Sequence& sequence = sequences_[index];
    for (const int32_t expert :
         chosen.subspan(sequence.begin * experts_.active, sequence.length * experts_.active)) {
      ++load_[layer * experts_.count + expert];
      ++by_sequence_[index * experts_.count + expert];
    }
  }
}

// f has no gradient, so the loss is linear in each token's probabilities. The pressure is its slope.
void BalanceLoss::prepare_backward(Backend& backend, Arena& arena, RowCount tokens, float scale) {
  std::vector<float> pressure;
  pressure.reserve(tokens.actual * experts_.count);
  std::vector<float> slopes(experts_.count);
  for (int64_t index = 0; index < std::ssize(sequences_); ++index) {
    const auto rows = static_cast<double>(layers_ * sequences_[index].length);
    for (int64_t expert = 0; expert < experts_.count; ++expert) {
      const auto choices =
          static_cast<double>(experts_.count * by_sequence_[index * experts_.count + expert]);
      slopes[expert] = static_cast<float>(weights_[index] * choices / (rows * rows));
    }
    for (int64_t token = 0; token < sequences_[index].length; ++token)
      pressure.insert(pressure.end(), slopes.begin(), slopes.end());
  }
  pressure_ = arena.take(DType::f32, tokens, experts_.count);
  backend.upload(pressure.data(), pressure_);
  balance_ = arena.take(DType::f32, tokens, 1);
  backend.run(Zero{.target = balance_});
  scale_ = scale * static_cast<float>(experts_.balance_weight);
}

void BalanceLoss::add_to(RouteBackward& backward) const {
  backward.pressure = pressure_;
  backward.balance_scale = scale_;
  backward.balance = balance_;
}

double BalanceLoss::total(Backend& backend) const {
  std::vector<float> parts(balance_.rows);
  backend.download(balance_, parts.data());
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

}  // namespace gptsmith
