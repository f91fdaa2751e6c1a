#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "io/json_string.h"
#include "text/vocabulary_files.h"

// The JSON is written as text: building a tree of 100,000 values first would take longer than encoding a
// book.
namespace gptsmith {
namespace {

// Each token's spelling as it stands between the quotes of a JSON string.
TokenList escaped_spellings(const Vocabulary& vocabulary) {
  const auto escaped = [](const std::string& spelling) {
    const std::string quoted = json_string(spelling);
    return quoted.substr(1, quoted.size() - 2);
  };
  // A byte is spelt with one or two bytes, escape included.
  struct SpeltByte {
    std::array<char, 2> text;
    size_t length;
  };
  std::array<SpeltByte, 256> spelt_bytes{};
  const Vocabulary bytes = plain_bytes_vocabulary();
  for (Token byte = 0; byte < 256; ++byte) {
    SpeltByte& spelt = spelt_bytes[byte];
    spelt.length = escaped(bytes.spelling(byte)).copy(spelt.text.data(), spelt.text.size());
  }

  TokenList spellings;
  std::vector<char> room;
  for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
    if (vocabulary.kind == Vocabulary::Kind::characters || vocabulary.is_special(token)) {
      spellings.push_back(escaped(vocabulary.spelling(token)));
      continue;
    }
    room.resize(std::max(room.size(), 2 * vocabulary.tokens[token].size()));
    char* end = room.data();
    for (const char byte : vocabulary.tokens[token]) {
      const SpeltByte& spelt = spelt_bytes[static_cast<uint8_t>(byte)];
      std::memcpy(end, spelt.text.data(), spelt.text.size());
      end += spelt.length;
    }
    spellings.push_back({room.data(), end});
  }
  return spellings;
}

// Adds an item, made of `parts`, to a list that has one item a line.
template <typename... Parts>
void add_item(fmt::memory_buffer& list, const Parts&... parts) {
  const std::string_view divider = std::string_view(",\n      ").substr(list.size() == 0 ? 1 : 0);
  const size_t start = list.size();
  list.resize(start + divider.size() + (std::string_view(parts).size() + ...));
  char* end = list.data() + start;
  const auto add = [&](std::string_view part) { end = std::copy(part.begin(), part.end(), end); };
  add(divider);
  (add(parts), ...);
}

std::string_view text_of_list(const fmt::memory_buffer& list) { return {list.data(), list.size()}; }

}  // namespace

std::string tokenizer_json(const Vocabulary& vocabulary) {
  const TokenList spellings = escaped_spellings(vocabulary);
  constexpr size_t kAmpleItemBytes = 32;
  fmt::memory_buffer ids;
  ids.reserve(spellings.size() * kAmpleItemBytes);
  for (size_t id = 0; id < spellings.size(); ++id)
    add_item(ids, "\"", spellings[id], "\": ", fmt::format_int(id).c_str());
  // "left right" is the form that every version of the tokenizers library reads.
  fmt::memory_buffer merges;
  merges.reserve(vocabulary.merges.size() * kAmpleItemBytes);
  for (const Merge& merge : vocabulary.merges)
    add_item(merges, "\"", spellings[merge.left], " ", spellings[merge.right], "\"");
  fmt::memory_buffer specials;
  for (const Token token : vocabulary.specials) {
    add_item(
        specials,
        fmt::format(
            R"({{"id": {}, "content": "{}", "special": true, "single_word": false, "lstrip": false, "rstrip": false, )"
            R"("normalized": false}})",
            token, spellings[token]));
  }

  constexpr std::string_view kByteLevel =
      R"({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true})";
  const bool by_bytes = vocabulary.kind == Vocabulary::Kind::byte_pairs;
  return fmt::format(R"({{
  "version": "1.0",
  "added_tokens": [{}
  ],
  "normalizer": null,
  "pre_tokenizer": {},
  "post_processor": null,
  "decoder": {},
  "model": {{
    "type": "BPE",
    "vocab": {{{}
    }},
    "merges": [{}
    ]
  }}
}}
)",
                     text_of_list(specials), by_bytes ? kByteLevel : "null",
                     by_bytes ? kByteLevel : R"({"type": "Fuse"})", text_of_list(ids), text_of_list(merges));
}

}  // namespace gptsmith
