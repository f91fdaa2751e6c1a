// What lm-evaluation-harness does to a text before it scores it. All text is valid UTF-8.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace gptsmith {

// The first character in title case and all the others in lower case.
std::string capitalized(std::string_view text);

// Trimmed, with " [title]" as ". ", without other bracketed spans, and with each pair of spaces as one.
std::string without_markup(std::string_view text);

std::string_view without_trailing_space(std::string_view text);
int64_t count_characters(std::string_view text);

struct EncodedPair {
  std::vector<Token> start;
  std::vector<Token> continuation;
};

// The continuation's tokens are those of the joined text past the start's count. White space that ends the
// start goes with the continuation.
EncodedPair encode_pair(const Tokenizer& tokenizer, std::string_view start, std::string_view continuation);

}  // namespace gptsmith
