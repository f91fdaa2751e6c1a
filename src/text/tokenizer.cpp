#include "text/tokenizer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/utf8.h"
#include "io/checksum.h"
#include "io/encodings.h"
#include "io/files.h"
#include "text/pieces.h"
#include "text/tokenizer_config.h"
#include "text/vocabulary_files.h"

namespace gptsmith {
namespace {

// Stored data and runs hold identities, so what goes into this must never change.
std::string checksum_of_vocabulary(const Vocabulary& vocabulary) {
  const TokenList& tokens = vocabulary.tokens;
  size_t size = sizeof(int32_t) * (tokens.size() + 2 * vocabulary.merges.size() + 1);
  for (size_t id = 0; id < tokens.size(); ++id) size += tokens[id].size();
  std::string bytes(size, '\0');
  char* end = bytes.data();
  const auto add_number = [&](int32_t number) {
    std::memcpy(end, &number, sizeof(number));
    end += sizeof(number);
  };
  for (size_t id = 0; id < tokens.size(); ++id) {
    add_number(static_cast<int32_t>(tokens[id].size()));
    end = std::copy(tokens[id].begin(), tokens[id].end(), end);
  }
  for (const Merge& merge : vocabulary.merges) {
    add_number(merge.left);
    add_number(merge.right);
  }
  add_number(vocabulary.end_of_text.value_or(-1));
  if (!vocabulary.has_gpt2_rules()) {
    bytes += fmt::format("{} {}", static_cast<int>(vocabulary.normal_form), vocabulary.prefers_whole_pieces);
    for (const SplitStep& step : vocabulary.splits)
      bytes += fmt::format("\n{}{}", static_cast<int>(step.kind), step.pattern);
  }
  return checksum_of(bytes);
}

}  // namespace

Tokenizer::Tokenizer(Vocabulary vocabulary)
    : vocabulary_(std::move(vocabulary)),
      merges_(vocabulary_),
      segmenter_(vocabulary_),
      splitter_(vocabulary_.splits) {
  if (vocabulary_.kind != Vocabulary::Kind::characters) return;
  for (Token token = 0; token < vocab_size(); ++token) {
    if (!vocabulary_.is_special(token))
      characters_.emplace(first_character(vocabulary_.tokens[token]).code_point, token);
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  const auto append = [&](std::string_view part) {
    if (vocabulary_.kind == Vocabulary::Kind::characters) return append_characters(part, tokens);
    append_byte_pairs(part, tokens);
  };
  segmenter_.segment(text, {.on_text = append, .on_token = [&](Token token) { tokens.push_back(token); }});
  return tokens;
}

std::vector<Token> Tokenizer::encode_start(std::string_view text) const {
  std::vector<Token> tokens = encode(text);
  if (vocabulary_.start_of_text) tokens.insert(tokens.begin(), *vocabulary_.start_of_text);
  return tokens;
}

// No rule of ours can say where another tokenizer's pattern, normalizer and added tokens allow a cut. So the
// places that GPT-2's allows are tried, from the end, on the text around them.
size_t Tokenizer::streaming_cut(std::string_view text) const {
  if (vocabulary_.has_gpt2_rules() && vocabulary_.added.empty()) return gptsmith::streaming_cut(text);
  constexpr int kMostTries = 256;
  const size_t reach = 256 + segmenter_.longest_added_token();
  const auto character_at = [&](size_t place) {
    while (place > 0 && place < text.size() && (text[place] & 0xC0) == 0x80) --place;
    return place;
  };
  size_t cut = character_at(text.size() - std::min(text.size(), reach));
  for (int tries = 0; tries < kMostTries && (cut = gptsmith::streaming_cut(text.substr(0, cut))) > 0;
       ++tries) {
    const size_t first = character_at(cut - std::min(cut, reach));
    const std::string_view around = text.substr(first, character_at(cut + reach) - first);
    std::vector<Token> apart = encode(around.substr(0, cut - first));
    std::ranges::copy(encode(around.substr(cut - first)), std::back_inserter(apart));
    if (apart == encode(around)) return cut;
  }
  return text.size() > kLongestStreamedPiece ? text.size() : 0;
}

void Tokenizer::append_byte_pairs(std::string_view text, std::vector<Token>& tokens) const {
  if (vocabulary_.merges.empty() && vocabulary_.has_gpt2_rules() && merges_.has_all_bytes()) {
    tokens.resize(tokens.size() + text.size());
    std::ranges::transform(text, tokens.end() - std::ssize(text),
                           [&](char byte) { return merges_.token_of_byte(byte); });
    return;
  }
  splitter_.split(text, [&](std::string_view rest, const PieceBatch& batch) {
    for (size_t i = 0; i < batch.count; ++i) merges_.append_tokens(batch.piece(rest, i), tokens);
  });
}

void Tokenizer::append_characters(std::string_view text, std::vector<Token>& tokens) const {
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    if (!character.valid())
      throw InputError("the text is not valid UTF-8, which a character tokenizer needs");
    const auto known = characters_.find(character.code_point);
    if (known == characters_.end()) {
      throw InputError(
          "the character \"{}\" (U+{:04X}) is not among the {} that this tokenizer knows. Leave it out",
          text.substr(0, character.length), static_cast<uint32_t>(character.code_point), characters_.size());
    }
    tokens.push_back(known->second);
    text.remove_prefix(character.length);
  }
}

std::string_view Tokenizer::token_bytes(Token token) const {
  if (token < 0 || token >= vocab_size())
    throw InputError("id {} is outside the tokenizer's vocabulary, 0 to {}", token, vocab_size() - 1);
  return vocabulary_.tokens[token];
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string bytes;
  for (const Token token : tokens) bytes += token_bytes(token);
  return repair_utf8(bytes);
}

std::string Tokenizer::identity() const {
  constexpr std::string_view kGpt2Checksum = "d099516e6d93f4d3";
  const std::string checksum = checksum_of_vocabulary(vocabulary_);
  if (vocabulary_.kind == Vocabulary::Kind::characters)
    return fmt::format("chars-{}-{}", vocab_size(), checksum);
  if (checksum == kGpt2Checksum) return "gpt2";
  if (checksum == checksum_of_vocabulary(plain_bytes_vocabulary())) return "bytes";
  return fmt::format("bpe-{}-{}", vocab_size(), checksum);
}

void Tokenizer::save(const std::filesystem::path& folder) const {
  write_file(folder / "tokenizer.json", vocabulary_.sources.tokenizer.empty()
                                            ? tokenizer_json(vocabulary_)
                                            : vocabulary_.sources.tokenizer);
  write_file(folder / kTokenizerConfigFile, tokenizer_config(vocabulary_));
}

}  // namespace gptsmith
