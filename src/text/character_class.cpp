#include "text/character_class.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "core/utf8.h"

namespace gptsmith {
namespace {

struct CharacterRange {
  char32_t first;
  char32_t last;
};

// Added in Unicode 15.1 and 16. tiktoken knows them, and the utf8proc of older systems does not.
constexpr std::array<CharacterRange, 22> kRecentLetters{{
    {0x1C89, 0x1C8A},   {0xA7CB, 0xA7CD},   {0xA7DA, 0xA7DC},   {0x105C0, 0x105F3}, {0x10D4A, 0x10D65},
    {0x10D6F, 0x10D85}, {0x10EC2, 0x10EC4}, {0x11380, 0x11389}, {0x1138B, 0x1138B}, {0x1138E, 0x1138E},
    {0x11390, 0x113B5}, {0x113B7, 0x113B7}, {0x113D1, 0x113D1}, {0x113D3, 0x113D3}, {0x11BC0, 0x11BE0},
    {0x13460, 0x143FA}, {0x16100, 0x1611D}, {0x16D40, 0x16D6C}, {0x18CFF, 0x18CFF}, {0x1E5D0, 0x1E5ED},
    {0x1E5F0, 0x1E5F0}, {0x2EBF0, 0x2EE5D},
}};
constexpr std::array<CharacterRange, 7> kRecentNumbers{{
    {0x10D40, 0x10D49},
    {0x116D0, 0x116E3},
    {0x11BF0, 0x11BF9},
    {0x16130, 0x16139},
    {0x16D70, 0x16D79},
    {0x1CCF0, 0x1CCF9},
    {0x1E5F1, 0x1E5FA},
}};

CharacterClass class_of_unassigned(char32_t character) {
  const auto holds = [&](CharacterRange range) {
    return character >= range.first && character <= range.last;
  };
  if (std::any_of(kRecentLetters.begin(), kRecentLetters.end(), holds)) return CharacterClass::letter;
  if (std::any_of(kRecentNumbers.begin(), kRecentNumbers.end(), holds)) return CharacterClass::number;
  return CharacterClass::other;
}

bool starts_with_whitespace(std::string_view text, std::string_view more) {
  if (text.empty()) return false;
  const Utf8Character first = first_character(text);
  return more.find(text[0]) != std::string_view::npos ||
         (first.valid() && class_of(first.code_point) == CharacterClass::whitespace);
}

}  // namespace

std::string_view last_character(std::string_view text) {
  size_t start = text.size();
  while (start > 0 && (text[--start] & 0xC0) == 0x80) {
  }
  return text.substr(start);
}

std::string_view without_initial_whitespace(std::string_view text, std::string_view more) {
  while (starts_with_whitespace(text, more)) text.remove_prefix(first_character(text).length);
  return text;
}

std::string_view without_final_whitespace(std::string_view text, std::string_view more) {
  while (starts_with_whitespace(last_character(text), more)) text.remove_suffix(last_character(text).size());
  return text;
}

CharacterClass class_of(char32_t character) {
  if ((character >= '\t' && character <= '\r') || character == 0x85) return CharacterClass::whitespace;
  switch (utf8proc_category(static_cast<utf8proc_int32_t>(character))) {
    case UTF8PROC_CATEGORY_LU:
    case UTF8PROC_CATEGORY_LL:
    case UTF8PROC_CATEGORY_LT:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO:
      return CharacterClass::letter;
    case UTF8PROC_CATEGORY_ND:
    case UTF8PROC_CATEGORY_NL:
    case UTF8PROC_CATEGORY_NO:
      return CharacterClass::number;
    case UTF8PROC_CATEGORY_ZS:
    case UTF8PROC_CATEGORY_ZL:
    case UTF8PROC_CATEGORY_ZP:
      return CharacterClass::whitespace;
    case UTF8PROC_CATEGORY_CN:
      return class_of_unassigned(character);
    default:
      return CharacterClass::other;
  }
}

}  // namespace gptsmith
