// Choosing the next token from logits.
#pragma once

#include <span>

#include "core/settings.h"
#include "text/vocabulary.h"

namespace gptsmith {

struct SamplingSettings {
  double temperature = 1;
  int64_t top_k = 50;
  double top_p = 1;
  double min_p = 0;
  double repetition_penalty = 1;

  void declare(SettingTable& table);
};

// `logits` has one value for each token of the vocabulary, and `draw` is uniform in [0, 1). As in
// transformers, the order is the penalty on the `seen` tokens, the temperature, top-k, top-p and min-p. Ties
// go to the lower id. Throws Error if a logit is NaN or none is finite.
Token pick_token(std::span<const float> logits, const SamplingSettings& settings, double draw,
                 std::span<const Token> seen = {});

}  // namespace gptsmith
