#include "eval/harness_text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/utf8.h"

namespace gptsmith {
namespace {

constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

// A span does not reach across a line's end.
std::string without_brackets(std::string_view text) {
  std::string result;
  size_t opened = std::string::npos;
  for (const char c : text) {
    if (c == '[' && opened == std::string::npos) opened = result.size();
    result += c;
    if (c == ']' && opened != std::string::npos) result.resize(opened);
    if (c == ']' || c == '\n') opened = std::string::npos;
  }
  return result;
}

}  // namespace

std::string capitalized(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    const auto code = static_cast<utf8proc_int32_t>(character.code_point);
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto length =
        utf8proc_encode_char(result.empty() ? utf8proc_totitle(code) : utf8proc_tolower(code), bytes.data());
    result.append(bytes.begin(), bytes.begin() + length);
    text.remove_prefix(character.length);
  }
  return result;
}

std::string without_markup(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  return replaced(without_brackets(replaced(without_trailing_space(text), " [title]", ". ")), "  ", " ");
}

std::string_view without_trailing_space(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

int64_t count_characters(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

EncodedPair encode_pair(const Tokenizer& tokenizer, std::string_view start, std::string_view continuation) {
  EncodedPair pair{.start = tokenizer.encode_start(without_trailing_space(start)),
                   .continuation = tokenizer.encode_start(std::string(start).append(continuation))};
  std::vector<Token>& rest = pair.continuation;
  rest.erase(rest.begin(), rest.begin() + std::min(std::ssize(pair.start), std::ssize(rest)));
  return pair;
}

}  // namespace gptsmith
