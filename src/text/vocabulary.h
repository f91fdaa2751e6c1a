// What a tokenizer knows, as plain data.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/integers.h"
#include "text/token_list.h"

namespace gptsmith {

using Token = int32_t;

constexpr std::string_view kEndOfText = "<|endoftext|>";

constexpr int64_t kLargestVocabulary = 1'000'000;
constexpr int64_t kLargestNarrowVocabulary = 65536;  // Whose ids fit in 16 bits.

// Copies ids from one width to another, and returns the end of the target.
template <typename From, typename To>
To* copy_ids(std::span<const From> ids, To* __restrict target) {
  size_t i = 0;
  // The fixed length lets the compiler vectorise this.
  for (constexpr size_t kRun = 16; i + kRun <= ids.size(); i += kRun)
    for (size_t j = 0; j < kRun; ++j) target[i + j] = static_cast<To>(ids[i + j]);
  for (; i < ids.size(); ++i) target[i] = static_cast<To>(ids[i]);
  return target + i;
}

// What is known of GPT-2's own vocabulary without its files.
constexpr int64_t kGpt2VocabSize = 50257;
constexpr Token kGpt2EndOfText = 50256;

struct Merge {
  Token left = 0;
  Token right = 0;
  Token result = 0;
};

// A step of the pre-tokenizer. It splits each piece that the step before has left.
struct SplitStep {
  enum class Kind : uint8_t {
    gpt2,        // By GPT-2's pattern (text/pieces.h).
    digits,      // Each digit is a piece.
    digit_runs,  // Each run of digits is.
    pattern,     // Each match is, and so is each stretch between two.
  };

  Kind kind = Kind::gpt2;
  std::string pattern;

  bool operator==(const SplitStep&) const = default;
};

enum class NormalForm : uint8_t { none, nfc, nfkc, nfd, nfkd };

// A token that is found in the text before that is split.
struct AddedToken {
  Token id = 0;
  bool takes_space_before = false;
  bool takes_space_after = false;
  bool is_whole_word = false;
  bool follows_normalizing = false;
};

// The tokens that tokenizer_config.json names.
struct NamedTokens {
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::optional<Token> pad;
};

// The JSON that a tokenizer was read from. It is saved again with it, so that what only other programs use is
// not lost. Each is empty if there was none.
struct TokenizerSources {
  std::string tokenizer;
  std::string config;
  std::string model_token_ids;  // The members of a model's config.json that name tokens.
  std::string generation_config;
};

struct Vocabulary {
  enum class Kind : uint8_t {
    byte_pairs,  // GPT-2's scheme: split into pieces, then merge each piece's bytes.
    characters,  // One token a Unicode character.
  };

  Kind kind = Kind::byte_pairs;
  TokenList tokens;           // The bytes of each id.
  std::vector<Merge> merges;  // The earliest applies first.
  std::vector<Token>
      specials;  // Ascending. No bytes merge to these, and but for `added` no text encodes to them.
  std::optional<Token> end_of_text;    // It divides documents.
  std::optional<Token> start_of_text;  // If present, it goes before each document and prompt.

  std::vector<AddedToken> added;
  NormalForm normal_form = NormalForm::none;
  std::vector<SplitStep> splits = {{}};
  bool prefers_whole_pieces = false;  // A piece that is a token becomes that, whatever the merges say.

  NamedTokens named;
  std::string chat_template;  // In Jinja. Empty if there is none.
  TokenizerSources sources;

  // Whether it normalizes, splits and merges as GPT-2's does.
  bool has_gpt2_rules() const {
    return normal_form == NormalForm::none && splits == std::vector<SplitStep>{{}} && !prefers_whole_pieces;
  }
  // What transformers calls the eos_token. A chat model's often ends a turn, and not a document.
  std::optional<Token> end_of_sequence() const { return named.eos ? named.eos : end_of_text; }
  std::optional<Token> find_special(std::string_view text) const;
  bool is_special(Token token) const;

  // How Hugging Face and GGUF files write a token. Byte pairs show each byte as one visible character.
  std::string spelling(Token token) const;

  Token add_merge(Token left, Token right);
  void add_end_of_text();
};

// The 256 bytes in GPT-2's order, and nothing else.
Vocabulary byte_vocabulary();

// The `bytes` tokenizer: each byte is its own id, and 256 ends a text.
Vocabulary plain_bytes_vocabulary();

// `characters` in the given order, and nothing else.
Vocabulary character_vocabulary(std::span<const char32_t> characters);

// The bytes that a byte-pair spelling, which is valid UTF-8, stands for, if it is one. They are written to
// `room`, which must be as long as the spelling.
std::optional<std::string_view> bytes_of_spelling(std::string_view spelling, std::span<char> room);

}  // namespace gptsmith
