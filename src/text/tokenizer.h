// Text to token ids and back.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/merge_table.h"
#include "text/segmenter.h"
#include "text/splitter.h"
#include "text/vocabulary.h"

namespace gptsmith {

// Immutable, so threads may share one.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);

  // A literal "<|endoftext|>" is ordinary text. Byte pairs take any bytes; a character vocabulary throws
  // InputError for a character that it lacks. For much text, an Encoder is several times as fast.
  std::vector<Token> encode(std::string_view text) const;
  // For the start of a document or prompt: the same, after the start-of-text token if there is one.
  std::vector<Token> encode_start(std::string_view text) const;

  // How much of `text`, which is valid UTF-8, can be encoded before what follows it is known.
  size_t streaming_cut(std::string_view text) const;

  // May begin or end inside a character. Throws InputError for an id outside the vocabulary.
  std::string_view token_bytes(Token token) const;

  // Valid UTF-8: each broken sequence becomes U+FFFD.
  std::string decode(std::span<const Token> tokens) const;

  int64_t vocab_size() const { return std::ssize(vocabulary_.tokens); }
  std::optional<Token> end_of_text() const { return vocabulary_.end_of_text; }
  const Vocabulary& vocabulary() const { return vocabulary_; }
  const MergeTable& merges() const { return merges_; }
  const Segmenter& segmenter() const { return segmenter_; }
  const Splitter& splitter() const { return splitter_; }

  // Equal for two tokenizers that give the same ids: "gpt2", "bytes", "bpe-8192-<hash>", "chars-66-<hash>".
  std::string identity() const;

  // Writes the files that transformers loads into `folder`, which must exist.
  void save(const std::filesystem::path& folder) const;

 private:
  void append_characters(std::string_view text, std::vector<Token>& tokens) const;
  void append_byte_pairs(std::string_view text, std::vector<Token>& tokens) const;

  Vocabulary vocabulary_;
  MergeTable merges_;
  Segmenter segmenter_;
  Splitter splitter_;
  std::unordered_map<char32_t, Token> characters_;
};

// `name` is "gpt2" (from the hub's cache, downloaded if need be), "bytes", a model, checkpoint, run or data
// folder, a hub model, or a tokenizer.json, merges.txt or vocab.bpe file.
std::shared_ptr<const Tokenizer> load_tokenizer(const std::string& name);

// The tokenizer of a folder or hub model, or null if that has no tokenizer files.
std::shared_ptr<const Tokenizer> find_tokenizer(const std::string& model);

}  // namespace gptsmith
