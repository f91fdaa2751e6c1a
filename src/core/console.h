// Messages to the user. They go to stderr, and text from files or models cannot steer the terminal.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

namespace gptsmith {

// `text` with control characters (but for newline and tab) and invalid UTF-8 written as \xNN.
std::string printable(std::string_view text);

// Writes printable(line) and a newline to stderr.
void print_message(std::string_view line);

template <typename... Args>
void notice(fmt::format_string<Args...> message, Args&&... args) {
  print_message(fmt::format(message, std::forward<Args>(args)...));
}

template <typename... Args>
void warn(fmt::format_string<Args...> message, Args&&... args) {
  print_message("warning: " + fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace gptsmith
