// The four kinds of character that GPT-2's splitting rule tells apart.
#pragma once

#include <string_view>

#include "core/integers.h"

namespace gptsmith {

enum class CharacterClass : uint8_t { letter, number, whitespace, other };

// As \p{L}, \p{N} and \s match in Unicode 16.
CharacterClass class_of(char32_t character);

// The bytes of the last character of a text in UTF-8. Empty if that is.
std::string_view last_character(std::string_view text);

// Both also take off any of the ASCII characters in `more`.
std::string_view without_initial_whitespace(std::string_view text, std::string_view more = "");
std::string_view without_final_whitespace(std::string_view text, std::string_view more = "");

}  // namespace gptsmith
