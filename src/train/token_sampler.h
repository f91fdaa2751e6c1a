// Which tokens a step's sampled softmax compares the targets with.
#pragma once

#include <span>
#include <vector>

#include "core/random.h"

namespace gptsmith {

struct TokenSample {
  std::vector<int32_t> tokens;     // Ascending.
  std::vector<float> log_weights;  // Of each: minus the log of its chance to be in a sample.
};

// A token's chance grows with its frequency, up to 1. So the common ones are in every sample, and the rare
// ones take turns, each weighted to stand for those that are left out. The weighted sum of exp(logit) is then
// an unbiased estimate of the whole one. A sample depends on the step and not on the batch, so that ranks and
// micro-batches have no part in the mathematics.
class TokenSampler {
 public:
  // `counts` says how often each token of the vocabulary occurs in some of the data. There are more of them
  // than `size`.
  TokenSampler(std::span<const int64_t> counts, int64_t size, uint64_t seed);

  TokenSample draw(int64_t step) const;

 private:
  std::vector<int64_t> ends_;  // The running sum of the chances, in units of 1 / kCertain.
  RandomStream stream_;
};

}  // namespace gptsmith
