// What a text holds that is not encoded as its author may expect.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace gptsmith {

struct Surprise {
  std::string subject;      // A special token's text, or a name for a byte.
  std::string description;  // To follow the name of the text: "spells out <|im_end|>, which ..."
};

// The first few different ones: special tokens that are spelt out, and bytes that have no token.
std::vector<Surprise> surprises_in(std::string_view text, const Tokenizer& tokenizer);

}  // namespace gptsmith
