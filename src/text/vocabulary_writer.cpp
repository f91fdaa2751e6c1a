#include <fmt/format.h>

#include "io/files.h"
#include "io/json_string.h"
#include "text/chat_template.h"
#include "text/vocabulary_files.h"

// The JSON is written as text: building a tree of 100,000 values first would take longer than encoding a
// book.
namespace gptsmith {
namespace {

// Starts the next item of a list that has one item a line.
std::string& next_item(std::string& list) { return list += list.empty() ? "\n      " : ",\n      "; }

std::string tokenizer_json(const Vocabulary& vocabulary) {
  std::vector<std::string> spellings;
  spellings.reserve(vocabulary.tokens.size());
  std::string ids;
  for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
    spellings.push_back(json_string(vocabulary.spelling(token)));
    next_item(ids).append(spellings.back()).append(": ").append(fmt::format_int(token).c_str());
  }
  // "left right" is the form that every version of the tokenizers library reads.
  std::string merges;
  for (const Merge& merge : vocabulary.merges) {
    next_item(merges).append(spellings[merge.left]).back() = ' ';
    merges.append(spellings[merge.right], 1);
  }
  std::string specials;
  for (const Token token : vocabulary.specials) {
    next_item(specials) += fmt::format(
        R"({{"id": {}, "content": {}, "special": true, "single_word": false, "lstrip": false, "rstrip": false, )"
        R"("normalized": false}})",
        token, spellings[token]);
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
                     specials, by_bytes ? kByteLevel : "null", by_bytes ? kByteLevel : R"({"type": "Fuse"})",
                     ids, merges);
}

// The general class takes tokenizer.json as it stands. GPT2Tokenizer would impose byte-level splitting.
std::string tokenizer_config(const Vocabulary& vocabulary) {
  const bool by_bytes = vocabulary.kind == Vocabulary::Kind::byte_pairs;
  std::string config = fmt::format(R"({{
  "tokenizer_class": "{}",
  "model_input_names": ["input_ids", "attention_mask"],
  "clean_up_tokenization_spaces": false)",
                                   by_bytes ? "GPT2Tokenizer" : "PreTrainedTokenizerFast");
  const auto add = [&](std::string_view key, std::string_view text) {
    config += fmt::format(",\n  \"{}\": {}", key, json_string(text));
  };
  if (vocabulary.end_of_text) {
    const std::string& end = vocabulary.tokens[*vocabulary.end_of_text];
    for (const char* key : {"bos_token", "eos_token", "unk_token"}) add(key, end);
  }
  if (vocabulary.has_chat_template) add("chat_template", jinja_chat_template());
  return config + "\n}\n";
}

}  // namespace

void write_vocabulary(const Path& folder, const Vocabulary& vocabulary) {
  write_file(folder / "tokenizer.json", tokenizer_json(vocabulary));
  write_file(folder / "tokenizer_config.json", tokenizer_config(vocabulary));
}

}  // namespace gptsmith
