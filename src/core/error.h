// The two kinds of failure. Both are caught once, in main.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace gptsmith {

// A failure that the user did not cause: a full disk, a lost connection. Exit status 1.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)) {}
};

// A wrong call or bad input. The message names the file or flag, the value and the remedy. Exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

// A file that is sound, but that a later gptsmith wrote.
class NewerFormatError : public InputError {
 public:
  NewerFormatError(std::string_view file, int64_t version, int64_t newest)
      : InputError("{} has format version {}, and this gptsmith reads up to version {}. Use a later gptsmith",
                   file, version, newest) {}
};

}  // namespace gptsmith
