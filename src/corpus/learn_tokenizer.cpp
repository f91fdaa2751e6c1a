#include "corpus/learn_tokenizer.h"

#include <algorithm>
#include <utility>

#include "core/events.h"
#include "core/progress.h"
#include "core/units.h"
#include "core/utf8.h"
#include "text/bpe_training.h"
#include "text/encoder.h"

namespace gptsmith {
namespace {

constexpr std::string_view kBpePrefix = "bpe:";
constexpr int64_t kBpeSampleBytes = kGiB;

int64_t bpe_size_of(const std::string& name) {
  const std::string_view digits = std::string_view(name).substr(kBpePrefix.size());
  const bool is_count = !digits.empty() && digits[0] >= '0' && digits[0] <= '9';
  const int64_t size = is_count ? parse_count(digits) : 0;
  if (size < kSmallestBpeVocabulary || size > kLargestNarrowVocabulary) {
    throw InputError("[[tokenizer={}]] needs a vocabulary size from {} to {}, as in bpe:8192", name,
                     kSmallestBpeVocabulary, kLargestNarrowVocabulary);
  }
  return size;
}

// Calls `visit` with each stretch of text that will be encoded on its own, until `limit` bytes are passed.
void for_each_text(std::span<const Input> inputs, CorpusOptions options, int64_t limit,
                   const std::function<void(std::string_view)>& visit) {
  Progress progress("learning the vocabulary", std::min(limit, stored_bytes_of(inputs)));
  CorpusReader reader(inputs, std::move(options));
  for (CorpusBatch batch; limit > 0 && reader.next(batch); progress.advance(batch.stored_bytes)) {
    const auto count_and_visit = [&](std::string_view text) {
      limit -= std::ssize(text);
      visit(text);
    };
    batch.documents.for_each_part(
        [&](std::string_view text, bool /*starts_document*/) { count_and_visit(text); });
    for (const Conversation& conversation : batch.conversations)
      for (const Message& message : conversation)
        count_and_visit(std::string(turn_header(message.role)) + message.content);
  }
}

Vocabulary learn_characters(std::span<const Input> inputs, const CorpusOptions& options, int64_t limit) {
  constexpr char32_t kCodePoints = 0x110000;
  std::vector<uint8_t> is_present(kCodePoints);
  const auto add = [&](std::string_view text) {
    while (!text.empty()) {
      const Utf8Character character = first_character(text);
      is_present[character.code_point] = 1;
      text.remove_prefix(character.length);
    }
  };
  for_each_text(inputs, options, limit, add);
  if (options.chat)
    for (const Role role : {Role::system, Role::user, Role::assistant}) add(turn_header(role));

  std::vector<char32_t> characters;
  for (char32_t character = 0; character < kCodePoints; ++character)
    if (is_present[character] != 0) characters.push_back(character);
  Vocabulary vocabulary = character_vocabulary(characters);
  vocabulary.add_end_of_text();
  return vocabulary;
}

Vocabulary learn_byte_pairs(std::span<const Input> inputs, const CorpusOptions& options, int64_t limit,
                            int64_t size) {
  BpeTrainer trainer;
  for_each_text(inputs, options, std::min(limit, kBpeSampleBytes),
                [&](std::string_view text) { trainer.add(text); });
  Vocabulary vocabulary = std::move(trainer).train(size);
  if (std::ssize(vocabulary.tokens) < size)
    warn("the text has only enough pairs for a vocabulary of {}, not {}", vocabulary.tokens.size(), size);
  return vocabulary;
}

}  // namespace

bool is_learnt_tokenizer(const std::string& name) {
  return name == "chars" || (name.starts_with(kBpePrefix) && bpe_size_of(name) > 0);
}

std::shared_ptr<const Tokenizer> learn_tokenizer(const std::string& name, std::span<const Input> inputs,
                                                 const CorpusOptions& options,
                                                 std::optional<int64_t> max_tokens) {
  // A character has at most four bytes, and a token of BPE about as many.
  const int64_t limit = 4 * std::min(max_tokens.value_or(INT64_MAX), INT64_MAX / 4);
  return std::make_shared<const Tokenizer>(name == "chars"
                                               ? learn_characters(inputs, options, limit)
                                               : learn_byte_pairs(inputs, options, limit, bpe_size_of(name)));
}

}  // namespace gptsmith
