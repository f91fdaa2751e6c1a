#pragma once

#include <string_view>
#include <vector>

namespace gptsmith {

// Our settings for what nanoGPT or transformers calls by this name, with hyphens or underscores. The
// likeliest is first. docs/switching.md has the table for users.
std::vector<std::string_view> our_names_for(std::string_view foreign);

}  // namespace gptsmith
