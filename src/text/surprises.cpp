#include "text/surprises.h"

#include <fmt/format.h>

#include <algorithm>

namespace gptsmith {
namespace {

// The special token that is spelt at the start of `text`: one of the tokenizer's, or any <|name|>.
std::string_view special_token_at(std::string_view text, const Vocabulary& vocabulary) {
  constexpr size_t kLongestSpecialToken = 40;
  const size_t close = text.substr(0, kLongestSpecialToken).find(text[0] == '<' ? '>' : ']');
  if (close == std::string_view::npos) return {};
  text = text.substr(0, close + 1);
  if (const std::optional<Token> token = vocabulary.find_special(text))
    return std::ranges::count(vocabulary.added, *token, &AddedToken::id) == 0 ? text : "";
  const bool has_bars = text.size() > 4 && text.starts_with("<|") && text.ends_with("|>");
  return has_bars && text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_", 2) == text.size() - 2
             ? text
             : "";
}

}  // namespace

std::vector<Surprise> surprises_in(std::string_view text, const Tokenizer& tokenizer) {
  constexpr size_t kMostNamed = 8;
  std::vector<Surprise> found;
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  const bool has_square_ones = std::ranges::any_of(
      vocabulary.specials, [&](Token token) { return vocabulary.tokens[token][0] == '['; });
  for (const char opening : std::string_view(has_square_ones ? "<[" : "<")) {
    for (size_t at = text.find(opening); at != std::string_view::npos && found.size() < kMostNamed;
         at = text.find(opening, at + 1)) {
      const std::string_view token = special_token_at(text.substr(at), vocabulary);
      if (token.empty() || std::ranges::count(found, token, &Surprise::subject) > 0) continue;
      found.push_back(
          {std::string(token),
           fmt::format("spells out {}, which is taken as ordinary text and not as a special token", token)});
    }
  }
  const MergeTable& merges = tokenizer.merges();
  if (merges.has_all_bytes()) return found;
  const auto* missing = std::ranges::find_if_not(text, [&](char byte) { return merges.has_token_for(byte); });
  if (missing != text.end()) {
    const std::string byte = fmt::format("the byte 0x{:02X}", static_cast<uint8_t>(*missing));
    found.push_back(
        {byte, fmt::format("holds {}, for which the tokenizer has no token, so it is left out", byte)});
  }
  return found;
}

}  // namespace gptsmith
