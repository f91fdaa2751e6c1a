// Continuing a prompt.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/random.h"
#include "infer/sampler.h"
#include "model/gpt2.h"
#include "text/tokenizer.h"

namespace gptsmith {

struct GenerationRequest {
  std::vector<Token> prompt;  // From prompt_tokens().
  int64_t tokens = 0;         // The most to add.
  int64_t samples = 1;
  SamplingSettings sampling;
  RandomStream stream;  // Sample i draws from stream.fork(i), however many there are.
  std::vector<std::string> stops;
};

struct Sample {
  std::string text;  // Up to the stop string, if one ended it.
  std::vector<Token> ids;
};

// Receives each sample's text as it comes.
using TextListener = std::function<void(int64_t sample, std::string_view text)>;

// An empty prompt starts a document. One longer than the context loses its beginning, with a notice.
std::vector<Token> prompt_tokens(const Tokenizer& tokenizer, std::string_view prompt, int64_t context);

std::vector<Sample> generate(const Gpt2& model, const Tokenizer& tokenizer, const GenerationRequest& request,
                             const TextListener& listener = {});

// Stands for generate() in a rehearsal, where there are no logits to sample from.
void rehearse_generation(const Gpt2& model, const GenerationRequest& request);

}  // namespace gptsmith
