// What lies beside a vocabulary: tokenizer_config.json, the chat template, and what a model's own files say
// of its tokens.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "io/json.h"
#include "text/vocabulary.h"

namespace gptsmith {

constexpr const char* kTokenizerConfigFile = "tokenizer_config.json";
constexpr const char* kGenerationConfigFile = "generation_config.json";

using FileFinder = std::function<std::optional<Path>(const std::string& name)>;

// Throws InputError for a setting that we lack.
void read_tokenizer_config(const FileFinder& find, Vocabulary& vocabulary);
std::string tokenizer_config(const Vocabulary& vocabulary);

// For a model's config.json: an object of bos_token_id, eos_token_id and perhaps pad_token_id.
Json model_token_ids(const Vocabulary& vocabulary);
// Makes transformers end a reply at that token too.
void add_stop_token(Vocabulary& vocabulary, Token token);

}  // namespace gptsmith
