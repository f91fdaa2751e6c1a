#include "train/objective.h"

#include <algorithm>
#include <numeric>

#include "model/preference.h"

namespace gptsmith {
namespace {

CrossEntropy cross_entropy_of(const Pass& pass, const ObjectiveInput& input) {
  return {.hidden = input.hidden,
          .targets = pass.batch().targets,
          .losses = input.losses,
          .chunk_rows = input.chunk_rows};
}

}  // namespace

std::vector<double> Objective::terms_by_sequence(const Batch& batch) const {
  std::vector<double> terms;
  terms.reserve(batch.sequences.size());
  for (const Sequence& sequence : batch.sequences) {
    const auto targets = std::span(batch.targets).subspan(sequence.begin, sequence.length);
    terms.push_back(static_cast<double>(sequence.length - std::ranges::count(targets, kIgnoredTarget)));
  }
  return terms;
}

Buffer NextTokenObjective::differentiate(Pass& pass, const ObjectiveInput& input) const {
  return input.head.cross_entropy_backward(pass, cross_entropy_of(pass, input), input.scale);
}

void NextTokenObjective::measure(Pass& pass, const ObjectiveInput& input) const {
  input.head.cross_entropy(pass.context(), cross_entropy_of(pass, input));
}

std::pair<CrossEntropy, Buffer> DistillationObjective::taught(const Pass& pass,
                                                              const ObjectiveInput& input) const {
  const Model teacher = teacher_.model(pass.context().backend, pass.context().arena);
  Buffer hidden = teacher.hidden_states(pass.batch());
  CrossEntropy call = cross_entropy_of(pass, input);
  call.teacher_hidden = hidden;
  call.teacher_table = teacher.context().weights[teacher.transformer().head().table()];
  return {call, std::move(hidden)};
}

Buffer DistillationObjective::differentiate(Pass& pass, const ObjectiveInput& input) const {
  return input.head.cross_entropy_backward(pass, taught(pass, input).first, input.scale);
}

void DistillationObjective::measure(Pass& pass, const ObjectiveInput& input) const {
  input.head.cross_entropy(pass.context(), taught(pass, input).first);
}

// A token's weight depends on both whole replies, so the head runs twice: for the losses, then for the
// gradient.
Buffer PreferenceObjective::differentiate(Pass& pass, const ObjectiveInput& input) const {
  const std::vector<float> slopes = score_pairs(pass, input);
  const Buffer weights = pass.context().arena.take(DType::f32, input.losses.rows, 1);
  const Buffer token_losses = pass.context().arena.take(DType::f32, input.losses.rows, 1);
  pass.context().backend.upload(slopes.data(), weights);
  CrossEntropy call = cross_entropy_of(pass, input);
  call.losses = token_losses;
  call.weights = weights;
  return input.head.cross_entropy_backward(pass, call, input.scale);
}

// Each of a pair's replies has half.
std::vector<double> PreferenceObjective::terms_by_sequence(const Batch& batch) const {
  std::vector<double> terms = Objective::terms_by_sequence(batch);
  for (double& share : terms) share = share > 0 ? 0.5 : 0;
  return terms;
}

std::vector<float> PreferenceObjective::score_pairs(Pass& pass, const ObjectiveInput& input) const {
  input.head.cross_entropy(pass.context(), cross_entropy_of(pass, input));
  std::vector<float> token_losses(input.losses.rows);
  pass.context().backend.download(input.losses, token_losses.data());

  std::vector<float> losses(token_losses.size());
  std::vector<float> slopes(token_losses.size());
  for (const RankedPair& pair : input.batch->pairs) {
    const auto replies =
        std::ranges::lower_bound(input.batch->sequences, pair.first_row, {}, &Sequence::begin);
    const auto gain_of = [&](int side) {
      const auto own = std::span(token_losses).subspan(replies[side].begin, replies[side].length);
      return pair.reference_losses.at(side) - std::accumulate(own.begin(), own.end(), 0.0);
    };
    const Rewards rewards{.chosen = beta_ * gain_of(0), .rejected = beta_ * gain_of(1)};
    losses[pair.first_row] = static_cast<float>(rewards.loss());
    const auto slope = static_cast<float>(beta_ * rewards.doubt());
    for (const int side : {0, 1})
      std::fill_n(&slopes[replies[side].begin], replies[side].length, side == 0 ? slope : -slope);
    const std::array figures = {rewards.chosen, rewards.rejected, rewards.margin(),
                                rewards.margin() > 0 ? 1.0 : 0.0};
    for (size_t i = 0; i < input.figures.size(); ++i) input.figures[i] += figures.at(i);
  }
  pass.context().backend.upload(losses.data(), input.losses);
  return slopes;
}

}  // namespace gptsmith
