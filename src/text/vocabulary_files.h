// Vocabularies in the files of Hugging Face and OpenAI. The readers throw InputError for a damaged file, and
// for a tokenizer of another kind, whose ids we would not reproduce.
#pragma once

#include <optional>

#include "io/file.h"
#include "text/vocabulary.h"

namespace gptsmith {

Vocabulary read_tokenizer_json(const Path& path);

// `merges` is merges.txt or vocab.bpe, and `ids` vocab.json or encoder.json. Without `ids`, tokens are
// numbered as in GPT-2: the bytes, one for each merge, and the end of text.
Vocabulary read_merges_file(const Path& merges, const std::optional<Path>& ids);

// For a vocabulary with GPT-2's rules and no added tokens. Any other keeps the file that it came from.
std::string tokenizer_json(const Vocabulary& vocabulary);

}  // namespace gptsmith
