// The two kinds of failure. Their messages name settings as those of core/events.h do.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "core/events.h"

namespace gptsmith {

// A failure that the user did not cause: a full disk, a lost connection.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : Error(text_of_format(format), fmt::format_args(fmt::make_format_args(args...)), Composed()) {}

  // The setting that is at fault or would help: by default the first that the message names. May be empty.
  const std::string& setting() const { return setting_; }
  // For a setting whose name is known only at run time.
  Error about(std::string_view setting) && {
    setting_ = setting;
    return std::move(*this);
  }

 protected:
  std::string setting_;

 private:
  struct Composed {};
  Error(fmt::string_view format, fmt::format_args arguments, Composed /*tag*/);
};

// A wrong call or bad input. The message names the file or setting, the value and the remedy.
class InputError : public Error {
 public:
  using Error::Error;

  InputError about(std::string_view setting) && {
    setting_ = setting;
    return std::move(*this);
  }
};

// A file that is sound, but that a later gptsmith wrote.
class NewerFormatError : public InputError {
 public:
  NewerFormatError(std::string_view file, int64_t version, int64_t newest)
      : InputError("{} has format version {}, and this gptsmith reads up to version {}. Use a later gptsmith",
                   file, version, newest) {}
};

}  // namespace gptsmith
