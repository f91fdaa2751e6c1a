// What a model makes of a given text.
#pragma once

#include "infer/loaded_model.h"

namespace gptsmith {

constexpr int64_t kMostScoredBytes = 16 * kMiB;

struct Rival {
  Token id = 0;
  float logprob = 0;
};

struct TextScores {
  std::vector<Token> ids;
  std::vector<float> logprobs;  // Of each token but the first.
  std::vector<std::vector<Rival>>
      top;  // For those too, if asked: the likeliest tokens, from the highest down.
};

// A text longer than the usual context is read in windows that overlap by half. Throws InputError for one
// that is empty, or over the limit.
TextScores score_text(LoadedModel& model, std::string_view text, int64_t top = 0);

// A row for each token.
struct TokenMatrix {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<float> values;
};

// The text must fit in the model's context. Hidden states are those after the final norm.
TokenMatrix logits_of(LoadedModel& model, std::string_view text);
TokenMatrix hidden_states_of(LoadedModel& model, std::string_view text);

}  // namespace gptsmith
