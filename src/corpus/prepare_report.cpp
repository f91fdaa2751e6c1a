#include "corpus/prepare_report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "data/token_stream.h"

namespace gptsmith {
namespace {

constexpr int64_t kExampleTextTokens = 120;
constexpr int64_t kExampleChatTokens = 1'000'000;
constexpr size_t kExampleStretches = 12;
constexpr size_t kStretchEndBytes = 100;  // Kept at either end of a long stretch.

std::string without_its_middle(const std::string& text) {
  if (text.size() <= 2 * kStretchEndBytes + 20) return text;
  const auto character_at = [&](size_t at) {
    while ((text[at] & 0xC0) == 0x80) --at;
    return at;
  };
  return text.substr(0, character_at(kStretchEndBytes)) + " ... " +
         text.substr(character_at(text.size() - kStretchEndBytes));
}

// It is read back from the shards, so it is what training will see.
std::vector<ExampleStretch> first_example(const Path& folder, const Manifest& manifest,
                                          const Tokenizer& tokenizer) {
  std::vector<Token> ids(
      std::min(manifest.tokens(Split::train), manifest.is_chat ? kExampleChatTokens : kExampleTextTokens));
  std::vector<Token> marks(ids.size(), kScored);
  TokenStream(folder, manifest.shards, Split::train, manifest.vocab_size).read(0, ids);
  if (manifest.is_chat) TokenStream(folder, manifest.marks, Split::train, kMarkCount).read(0, marks);

  std::vector<ExampleStretch> example;
  for (size_t at = 0; at < ids.size(); ++at) {
    const bool starts_next =
        manifest.is_chat ? marks[at] == kConversationStart : ids[at] == manifest.end_of_text;
    if (at > 0 && starts_next) break;
    const bool is_scored = at > 0 && marks[at] == kScored;
    if (example.empty() || example.back().is_scored != is_scored) example.push_back({.is_scored = is_scored});
    example.back().text += tokenizer.token_bytes(ids[at]);
  }
  for (ExampleStretch& stretch : example) stretch.text = without_its_middle(repair_utf8(stretch.text));
  return example;
}

void announce_example(std::span<const ExampleStretch> example) {
  std::string line;
  for (const ExampleStretch& stretch : example.first(std::min(example.size(), kExampleStretches))) {
    line += stretch.is_scored ? "«" : "";
    for (const char byte : stretch.text)
      line += byte == '\n' ? "\\n" : byte == '\r' ? "\\r" : std::string(1, byte);
    line += stretch.is_scored ? "»" : "";
  }
  notice("the first example, with what is scored between « and »:\n  {}{}", line,
         example.size() > kExampleStretches ? " ..." : "");
}

}  // namespace

PrepareResult report_prepared(const PrepareSettings& settings, std::span<const Input> inputs,
                              const Tokenizer& tokenizer, Manifest manifest, ReadingLog reading) {
  PrepareResult result{.manifest = std::move(manifest), .reading = std::move(reading)};
  result.example = first_example(settings.out, result.manifest, tokenizer);
  if (!settings.corpus.separator.empty() && result.manifest.documents == 1)
    warn("[[separator]] divided nothing: all the text is one document");
  result.reading.warn_of_idle(settings.given, settings.corpus.chat);
  if (inputs.front().source == inputs.back().source)
    settings.given.note_idle("val-each", "there is only one source");
  result.reading.announce();
  announce_example(result.example);
  return result;
}

Json PrepareResult::to_json() const {
  Json left_out = Json::object();
  for (size_t index = 0; index < kOmissions; ++index)
    if (const auto reason = static_cast<Omission>(index); reading.count(reason) > 0)
      left_out[std::string(name_of(reason))] = reading.count(reason);
  Json stretches = Json::array();
  for (const ExampleStretch& stretch : example)
    stretches.push_back({{"text", stretch.text}, {"scored", stretch.is_scored}});
  return {{"documents", manifest.documents},
          {"train_tokens", manifest.tokens(Split::train)},
          {"val_tokens", manifest.tokens(Split::val)},
          {"vocab_size", manifest.vocab_size},
          {"tokenizer", manifest.tokenizer},
          {"shards", manifest.shards.size()},
          {"bad_records", reading.count(Omission::bad)},
          {"empty_records", reading.count(Omission::no_text) + reading.count(Omission::no_reply)},
          {"left_out", left_out},
          {"fields_read", reading.fields_read()},
          {"fields_unread", reading.fields_unread()},
          {"example", stretches}};
}

}  // namespace gptsmith
