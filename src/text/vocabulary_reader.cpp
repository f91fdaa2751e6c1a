#include <simdjson.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "core/error.h"
#include "core/units.h"
#include "io/byte_stream.h"
#include "io/text_file.h"
#include "text/vocabulary_builder.h"
#include "text/vocabulary_files.h"

namespace gptsmith {
namespace {

using Element = simdjson::simdjson_result<simdjson::dom::element>;

constexpr int64_t kTokenizerFileLimit = 64 * kMiB;

// Gives what read_text_file would, but passes over the decoder for a file that needs none, and leaves the
// spare capacity with which simdjson parses in place.
std::string read_tokenizer_text(const Path& path, const TextOptions& options) {
  constexpr size_t kBlock = 128 * kKiB;
  ByteStream stream = ByteStream::open(path);
  std::error_code has_no_size;
  const uintmax_t size = std::filesystem::file_size(path, has_no_size);
  std::string bytes;
  if (!has_no_size) bytes.reserve(std::min<uintmax_t>(size, kTokenizerFileLimit) + kBlock);
  for (bool has_more = true; has_more;) {
    has_more = stream.append_to(bytes, kBlock) == kBlock;
    if (std::ssize(bytes) > kTokenizerFileLimit)
      throw InputError("{} is larger than the limit of {} for such a file", stream.name(),
                       format_bytes(kTokenizerFileLimit));
  }
  const bool is_plain = !bytes.starts_with("\uFEFF") && bytes.find('\r') == std::string::npos &&
                        bytes.find('\0') == std::string::npos && simdjson::validate_utf8(bytes);
  if (is_plain) return bytes;
  return decode_text(bytes, stream.name(), options);
}

// The parser's index is freed on return, so that the vocabulary can reuse its pages.
simdjson::dom::document parse_tokenizer_json(const std::string& text) {
  simdjson::dom::parser parser;
  simdjson::dom::document document;
  parser.parse_into_document(document, text).value();
  return document;
}

// Parses the file, calls `read` with its root, and returns its text. Any value of the wrong type is reported
// as damage.
template <typename Read>
std::string with_json_file(const Path& path, const Read& read) {
  try {
    std::string text = read_tokenizer_text(path, {.keep_line_ends = true});
    const simdjson::dom::document document = parse_tokenizer_json(text);
    read(Element(document.root()));
    return text;
  } catch (const simdjson::simdjson_error& error) {
    throw InputError("{} is not a tokenizer's file, or is damaged: {}", path.string(), error.what());
  }
}

std::string_view text_or_empty(const Element& value) {
  return value.is_string() ? value.get_string().value() : "";
}
bool is_true(const Element& value) { return value.is_bool() && value.get_bool().value(); }

void add_listed_tokens(const simdjson::dom::object& ids, VocabularyBuilder& builder) {
  builder.reserve(ids.size());
  for (const auto [spelling, id] : ids) builder.add_token(spelling, id.get_int64());
}

SpeltMerge split_merge(std::string_view line, const Path& path) {
  const size_t space = line.find(' ');
  if (space == 0 || space == std::string_view::npos || space + 1 == line.size() ||
      line.find(' ', space + 1) != std::string_view::npos)
    throw InputError("{} is not a list of merges: \"{:.40}\" is not two tokens and a space", path.string(),
                     line);
  return {line.substr(0, space), line.substr(space + 1)};
}

// A step of a tokenizer, or the steps in it if it is a Sequence. `members` is the key of that list.
std::vector<Element> steps_of(const Element& step, std::string_view members) {
  constexpr size_t kMostSteps = 16;
  if (!step.is_object()) return {};
  if (text_or_empty(step["type"]) != "Sequence") return {step};
  std::vector<Element> steps;
  const simdjson::dom::array list = step[members].get_array();
  if (list.size() > kMostSteps)
    throw InputError("a tokenizer's Sequence may have {} {} at most", kMostSteps, members);
  steps.reserve(list.size());
  for (size_t index = 0; index < list.size(); ++index) steps.push_back(list.at(index));
  return steps;
}

// Reads how a tokenizer.json treats text before it merges, and refuses what we would not reproduce.
class RuleReader {
 public:
  RuleReader(const Element& root, const Path& path) : root_(root), path_(path) {}

  Vocabulary::Kind kind() const {
    const Element model = root_["model"];
    const std::string_view type = text_or_empty(model["type"]);
    refuse_if(!type.empty() && type != "BPE", fmt::format("its model is {:.40}", type));
    refuse_if(!model["merges"].is_array(), "it has no merges");
    refuse_if(!text_or_empty(model["continuing_subword_prefix"]).empty() ||
                  !text_or_empty(model["end_of_word_suffix"]).empty(),
              "it marks the parts of words");
    refuse_if(model["dropout"].is_number() && model["dropout"].get_double().value() > 0,
              "its model has dropout");
    const bool is_unsplit = !root_["pre_tokenizer"].is_object() && model["merges"].get_array().size() == 0;
    return is_unsplit ? Vocabulary::Kind::characters : Vocabulary::Kind::byte_pairs;
  }

  NormalForm normal_form() const {
    constexpr auto kForms = std::to_array<std::string_view>({"NFC", "NFKC", "NFD", "NFKD"});
    NormalForm form = NormalForm::none;
    for (const Element& step : steps_of(root_["normalizer"], "normalizers")) {
      const std::string_view type = text_or_empty(step["type"]);
      const auto* found = std::ranges::find(kForms, type);
      refuse_if(found == kForms.end() || form != NormalForm::none,
                fmt::format("it normalises text with {:.40}", type));
      form = static_cast<NormalForm>(1 + found - kForms.begin());
    }
    return form;
  }

  // ByteLevel must come last, since it respells the text.
  std::vector<SplitStep> splits() const {
    using enum SplitStep::Kind;
    std::vector<SplitStep> splits;
    bool is_in_bytes = false;
    for (const Element& step : steps_of(root_["pre_tokenizer"], "pretokenizers")) {
      const std::string_view type = text_or_empty(step["type"]);
      refuse_if(is_in_bytes || (type != "ByteLevel" && type != "Digits" && type != "Split"),
                fmt::format("it splits text by another rule, {:.40}", type));
      if (type == "Digits") {
        splits.push_back({is_true(step["individual_digits"]) ? digits : digit_runs});
      } else if (type == "Split") {
        refuse_if(text_or_empty(step["behavior"]) != "Isolated" || is_true(step["invert"]) ||
                      !step["pattern"]["Regex"].is_string(),
                  "its Split is not a Regex whose matches are Isolated");
        splits.push_back({pattern, std::string(text_or_empty(step["pattern"]["Regex"]))});
      } else {
        refuse_if(is_true(step["add_prefix_space"]), "it adds a space before the text (add_prefix_space)");
        if (!step["use_regex"].is_bool() || is_true(step["use_regex"])) splits.push_back({gpt2});
        is_in_bytes = true;
      }
    }
    refuse_if(!is_in_bytes, "it has no ByteLevel pre_tokenizer, as those made by SentencePiece have not");
    return splits;
  }

  std::optional<Token> start_of_text(const Vocabulary& vocabulary) const {
    for (const Element& step : steps_of(root_["post_processor"], "processors")) {
      const Element name = step["single"].at(0)["SpecialToken"]["id"];
      if (!name.is_string()) continue;
      const int64_t id = step["special_tokens"][name.get_string().value()]["ids"].at(0).get_int64();
      refuse_if(id < 0 || id >= std::ssize(vocabulary.tokens), "its post_processor adds an unknown token");
      return static_cast<Token>(id);
    }
    return std::nullopt;
  }

  void refuse_if(bool condition, std::string_view cause) const {
    if (condition)
      throw InputError("{} is not a byte-level BPE tokenizer of a kind that can be read: {}", path_.string(),
                       cause);
  }

 private:
  Element root_;
  const Path& path_;
};

std::vector<AddedToken> add_added_tokens(const Element& list, VocabularyBuilder& builder) {
  std::vector<AddedToken> added;
  if (!list.is_array()) return added;
  const simdjson::dom::array tokens = list.get_array();
  for (const simdjson::dom::element token : tokens) {
    const int64_t id = token["id"].get_int64();
    builder.add_special(token["content"].get_string(), id);
    if (is_true(token["special"]) || token["content"].get_string().value() == kEndOfText) continue;
    added.push_back({.id = static_cast<Token>(id),
                     .takes_space_before = is_true(token["lstrip"]),
                     .takes_space_after = is_true(token["rstrip"]),
                     .is_whole_word = is_true(token["single_word"]),
                     .follows_normalizing = is_true(token["normalized"])});
  }
  return added;
}

void add_listed_merges(const simdjson::dom::array& merges, const Path& path, VocabularyBuilder& builder) {
  for (const simdjson::dom::element merge : merges) {
    if (merge.is_array()) {
      builder.add_merge({merge.at(0).get_string().value(), merge.at(1).get_string().value()});
    } else {
      builder.add_merge(split_merge(merge.get_string(), path));
    }
  }
  builder.end_merges();
}

template <typename Visit>
void for_each_merge(std::string_view text, const Path& path, const Visit& visit) {
  bool has_merges = false;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('\n', start), text.size());
    const std::string_view line = text.substr(start, end - start);
    const bool is_version = start == 0 && line.starts_with("#version");
    if (!line.empty() && !is_version) {
      visit(split_merge(line, path));
      has_merges = true;
    }
    start = end + 1;
  }
  if (!has_merges) throw InputError("{} holds no merges", path.string());
}

TokenList implied_spellings(std::string_view merges, const Path& path) {
  const Vocabulary bytes = byte_vocabulary();
  TokenList spellings;
  for (Token token = 0; token < std::ssize(bytes.tokens); ++token) spellings.push_back(bytes.spelling(token));
  std::string joined;
  for_each_merge(merges, path, [&](SpeltMerge merge) {
    spellings.push_back(joined.assign(merge.left).append(merge.right));
  });
  spellings.push_back(kEndOfText);
  return spellings;
}

}  // namespace

Vocabulary read_tokenizer_json(const Path& path) {
  Vocabulary vocabulary;
  std::string text = with_json_file(path, [&](const Element& root) {
    const RuleReader rules(root, path);
    const Vocabulary::Kind kind = rules.kind();
    std::vector<SplitStep> splits = kind == Vocabulary::Kind::byte_pairs ? rules.splits() : vocabulary.splits;
    const NormalForm normal_form = rules.normal_form();
    VocabularyBuilder builder(path.string(), kind);
    add_listed_tokens(root["model"]["vocab"].get_object(), builder);
    add_listed_merges(root["model"]["merges"].get_array(), path, builder);
    std::vector<AddedToken> added = add_added_tokens(root["added_tokens"], builder);
    vocabulary = std::move(builder).finish();
    vocabulary.added = std::move(added);
    vocabulary.splits = std::move(splits);
    vocabulary.normal_form = normal_form;
    vocabulary.prefers_whole_pieces =
        kind == Vocabulary::Kind::byte_pairs && is_true(root["model"]["ignore_merges"]);
    vocabulary.start_of_text = rules.start_of_text(vocabulary);
  });
  vocabulary.sources.tokenizer = std::move(text);
  return vocabulary;
}

Vocabulary read_merges_file(const Path& merges, const std::optional<Path>& ids) {
  VocabularyBuilder builder(merges.string(), Vocabulary::Kind::byte_pairs);
  const auto add_merges = [&](std::string_view text) {
    for_each_merge(text, merges, [&](SpeltMerge merge) { builder.add_merge(merge); });
    builder.end_merges();
  };
  if (ids) {
    with_json_file(*ids, [&](const Element& root) {
      add_listed_tokens(root.get_object(), builder);
      add_merges(read_tokenizer_text(merges, {}));
    });
  } else {
    const std::string text = read_tokenizer_text(merges, {});
    const TokenList spellings = implied_spellings(text, merges);
    builder.reserve(spellings.size());
    for (int64_t id = 0; id < std::ssize(spellings); ++id) builder.add_token(spellings[id], id);
    add_merges(text);
  }
  return std::move(builder).finish();
}

}  // namespace gptsmith
