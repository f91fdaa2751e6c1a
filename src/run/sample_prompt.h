// What a run's samples start from. On conversations they are replies: to the user's message, or else to the
// first short one of the validation split.
#pragma once

#include "data/dataset.h"
#include "run/resolve.h"

namespace gptsmith {

struct SamplePrompt {
  std::vector<Token> tokens;
  std::string shown;  // Before each sample.
  std::vector<std::string> stops;
};

// Throws InputError if the tokenizer cannot encode the user's prompt.
SamplePrompt sample_prompt(const RunConfig& config, const Tokenizer& tokenizer, const Dataset& data);

// A bound on its length that needs no data. The tokenizer may be null.
int64_t most_prompt_tokens(const RunConfig& config, const Tokenizer* tokenizer);

}  // namespace gptsmith
