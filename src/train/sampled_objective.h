// The next token's cross-entropy by a sampled softmax: of the head, only the rows of a sample and of the
// targets are multiplied. The loss is an estimate of the true one, and a little too low.
#pragma once

#include "train/objective.h"
#include "train/token_sampler.h"

namespace gptsmith {

class SampledObjective final : public Objective {
 public:
  // The sampler's size is a multiple of 64.
  explicit SampledObjective(TokenSampler sampler) : sampler_(std::move(sampler)) {}

  Buffer differentiate(Pass& pass, const ObjectiveInput& input) const override;
  void measure(Pass& pass, const ObjectiveInput& input) const override;

 private:
  TokenSampler sampler_;
};

}  // namespace gptsmith
