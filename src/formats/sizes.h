// OpenAI's four sizes of GPT-2.
#pragma once

#include <string_view>

#include "model/config.h"

namespace gptsmith {

constexpr std::string_view kSizeNames = "gpt2|gpt2-medium|gpt2-large|gpt2-xl";

// Throws InputError for a name that is not one of those.
ModelConfig named_size(std::string_view name);
// The smallest, which is what a config.json or a request means where it is silent.
ModelConfig default_size();

}  // namespace gptsmith
