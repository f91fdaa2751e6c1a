// Building HTML and SVG so that text from users and models stays text.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>

#include "core/printable.h"

namespace gptsmith {

// Only format() makes one, and it escapes every argument that is not a number or markup already.
class Markup {
 public:
  Markup() = default;

  template <size_t kLength, typename... Args>
  static Markup format(const char (&pattern)[kLength], const Args&... args) {  // NOLINT(*-avoid-c-arrays)
    return Markup(fmt::format(fmt::runtime(pattern), safe(args)...));
  }

  template <size_t kLength, typename... Args>
  void add(const char (&pattern)[kLength], const Args&... args) {  // NOLINT(*-avoid-c-arrays): a literal.
    text_ += format(pattern, args...).text_;
  }

  const std::string& text() const { return text_; }
  bool empty() const { return text_.empty(); }

 private:
  explicit Markup(std::string text) : text_(std::move(text)) {}

  static const std::string& safe(const Markup& markup) { return markup.text_; }

  template <typename Number>
  static Number safe(Number number)
    requires std::is_arithmetic_v<Number>
  {
    return number;
  }

  static std::string safe(std::string_view text) {
    std::string escaped;
    for (const char c : printable(text)) {
      const bool is_special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
      escaped += is_special ? fmt::format("&#{};", int{c}) : std::string(1, c);
    }
    return escaped;
  }

  std::string text_;
};

}  // namespace gptsmith
