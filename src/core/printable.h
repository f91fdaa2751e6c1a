#pragma once

#include <string>
#include <string_view>

namespace gptsmith {

// `text` with control characters (but for newline and tab) and invalid UTF-8 written as \xNN, so that text
// from files or models cannot steer a terminal.
std::string printable(std::string_view text);

// As a shell would take it for one word.
std::string shell_word(std::string_view text);

}  // namespace gptsmith
