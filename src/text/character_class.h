// The four kinds of character that GPT-2's splitting rule tells apart.
#pragma once

#include "core/integers.h"

namespace gptsmith {

enum class CharacterClass : uint8_t { letter, number, whitespace, other };

// As \p{L}, \p{N} and \s match in Unicode 16.
CharacterClass class_of(char32_t character);

}  // namespace gptsmith
