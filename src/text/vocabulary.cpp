#include "text/vocabulary.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

namespace gptsmith {
namespace {

constexpr bool is_visible_byte(char32_t byte) {
  return (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte <= 0xFF && byte != 0xAD);
}

// A visible byte is spelt as the character of its own number, and the others as U+0100 onward.
struct ByteSpellings {
  std::array<char32_t, 256> character_of_byte{};
  std::array<int, 0x200> byte_of_character{};
};

constexpr ByteSpellings kSpellings = [] {
  ByteSpellings spellings;
  spellings.byte_of_character.fill(-1);
  char32_t spare = 0x100;
  for (int byte = 0; byte < 256; ++byte) {
    const char32_t character = is_visible_byte(byte) ? byte : spare++;
    spellings.character_of_byte[byte] = character;
    spellings.byte_of_character[character] = byte;
  }
  return spellings;
}();

void append_character(char32_t character, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data());
  for (int i = 0; i < length; ++i) text += static_cast<char>(bytes[i]);
}

}  // namespace

bool Vocabulary::is_special(Token token) const {
  return std::binary_search(specials.begin(), specials.end(), token);
}

std::optional<Token> Vocabulary::find_special(std::string_view text) const {
  const auto found = std::ranges::find(specials, text, [&](Token token) { return tokens[token]; });
  return found == specials.end() ? std::nullopt : std::optional(*found);
}

std::string Vocabulary::spelling(Token token) const {
  if (kind == Kind::characters || is_special(token)) return std::string(tokens[token]);
  std::string text;
  for (const char byte : tokens[token])
    append_character(kSpellings.character_of_byte[static_cast<uint8_t>(byte)], text);
  return text;
}

Token Vocabulary::add_merge(Token left, Token right) {
  const auto result = static_cast<Token>(tokens.size());
  tokens.push_back(std::string(tokens[left]).append(tokens[right]));
  merges.push_back({left, right, result});
  return result;
}

void Vocabulary::add_end_of_text() {
  end_of_text = static_cast<Token>(tokens.size());
  specials.push_back(*end_of_text);
  tokens.push_back(kEndOfText);
}

Vocabulary byte_vocabulary() {
  Vocabulary vocabulary;
  for (const int byte : kSpellings.byte_of_character)
    if (byte >= 0) vocabulary.tokens.push_back(std::string(1, static_cast<char>(byte)));
  return vocabulary;
}

Vocabulary plain_bytes_vocabulary() {
  Vocabulary vocabulary;
  for (int byte = 0; byte < 256; ++byte) vocabulary.tokens.push_back(std::string(1, static_cast<char>(byte)));
  vocabulary.add_end_of_text();
  return vocabulary;
}

Vocabulary character_vocabulary(std::span<const char32_t> characters) {
  Vocabulary vocabulary{.kind = Vocabulary::Kind::characters};
  for (const char32_t character : characters) {
    std::string bytes;
    append_character(character, bytes);
    vocabulary.tokens.push_back(bytes);
  }
  return vocabulary;
}

std::optional<std::string_view> bytes_of_spelling(std::string_view spelling, std::span<char> room) {
  size_t length = 0;
  for (size_t at = 0; at < spelling.size(); ++at) {
    size_t character = static_cast<uint8_t>(spelling[at]);
    // The lead of a character of three or four bytes makes this too large.
    if (character >= 0x80 && ++at < spelling.size())
      character = ((character & 0x3F) << 6) | (spelling[at] & 0x3F);
    if (character >= kSpellings.byte_of_character.size() || kSpellings.byte_of_character[character] < 0)
      return std::nullopt;
    room[length++] = static_cast<char>(kSpellings.byte_of_character[character]);
  }
  return std::string_view(room.data(), length);
}

}  // namespace gptsmith
