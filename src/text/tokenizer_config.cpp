#include "text/tokenizer_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "io/text_file.h"

namespace gptsmith {
namespace {

constexpr int64_t kLongestTemplate = kMiB;

// A token is its text, or an object that has it.
std::optional<std::string> token_text(const JsonValue& config, std::string_view key) {
  if (!config.has(key)) return std::nullopt;
  return (config[key].raw().is_object() ? config[key]["content"] : config[key]).text();
}

// Older tokenizers name their special tokens in a file of their own.
JsonValue merged_config(const FileFinder& find) {
  const auto path = find(kTokenizerConfigFile);
  JsonValue config = path ? JsonValue::read(*path) : JsonValue::parse("{}", kTokenizerConfigFile);
  static_cast<void>(config.members());
  const auto older = config.has("eos_token") ? std::nullopt : find("special_tokens_map.json");
  if (!older) return config;
  Json merged = config.raw();
  for (const auto& [key, value] : JsonValue::read(*older).members()) {
    if (!config.has(key)) merged[key] = value.raw();
  }
  return JsonValue::parse(json_text(merged), config.source());
}

// There may be several, each with a name.
std::string template_in(const Json& config) {
  const Json templates = config.value("chat_template", Json());
  if (templates.is_string()) return templates;
  for (const Json& named : templates) {
    if (named.is_object() && named.value("name", Json()) == "default" &&
        named.value("template", Json()).is_string())
      return named["template"];
  }
  return "";
}

// vocab.json does not say which tokens are special. One that the config names is, if no merge leads to it.
std::optional<Token> special_named(Vocabulary& vocabulary, const std::optional<std::string>& text) {
  if (!text || text->size() < 2) return std::nullopt;
  if (const std::optional<Token> special = vocabulary.find_special(*text)) return special;
  if (!vocabulary.sources.tokenizer.empty()) return std::nullopt;
  for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
    if (vocabulary.tokens[token] != *text || std::ranges::count(vocabulary.merges, token, &Merge::result) > 0)
      continue;
    vocabulary.specials.insert(std::ranges::upper_bound(vocabulary.specials, token), token);
    return token;
  }
  return std::nullopt;
}

// Stored identities include the choice, so for GPT-2's rules it must stay as it is.
void choose_end_of_text(Vocabulary& vocabulary, const JsonValue& config) {
  std::optional<Token>& end = vocabulary.end_of_text;
  if (!end && !vocabulary.has_gpt2_rules()) end = vocabulary.find_special("<|end_of_text|>");
  if (vocabulary.named.eos && (!end || vocabulary.has_gpt2_rules())) end = vocabulary.named.eos;
  // A config that names a class and no such token means that there is none.
  if (!end && !config.has("tokenizer_class")) end = special_named(vocabulary, "</s>");
}

// Adapters have no config.json, and then the generation config says it all.
void read_model_tokens(const FileFinder& find, Vocabulary& vocabulary) {
  Json ids = Json::object();
  for (const char* name : {kGenerationConfigFile, "config.json"}) {
    const auto path = find(name);
    if (!path) continue;
    const JsonValue config = JsonValue::read(*path, {.bytes = 4 * kMiB});
    for (const auto& [key, value] : config.members()) {
      if (config.has(key) && (key == "bos_token_id" || key == "eos_token_id" || key == "pad_token_id"))
        ids[key] = value.raw();
    }
    if (name == kGenerationConfigFile) vocabulary.sources.generation_config = json_text(config.raw(), true);
  }
  vocabulary.sources.model_token_ids = json_text(ids);
}

void add_to_list(Json& ids, Token token) {
  if (ids == token) return;
  if (!ids.is_array()) ids = ids.is_null() ? Json::array() : Json::array({ids});
  if (std::ranges::count(ids, Json(token)) == 0) ids.push_back(token);
}

}  // namespace

void read_tokenizer_config(const FileFinder& find, Vocabulary& vocabulary) {
  const JsonValue config = merged_config(find);
  if (config.has("add_prefix_space") && config["add_prefix_space"].boolean())
    config["add_prefix_space"].refuse("false");
  // vocab.json and merges.txt leave the rules to the class.
  if (vocabulary.sources.tokenizer.empty() && config.has("tokenizer_class") &&
      config["tokenizer_class"].text().starts_with("Qwen"))
    config["tokenizer_class"].refuse("GPT-2's, unless there is a tokenizer.json");

  vocabulary.named = {.bos = special_named(vocabulary, token_text(config, "bos_token")),
                      .eos = special_named(vocabulary, token_text(config, "eos_token")),
                      .pad = special_named(vocabulary, token_text(config, "pad_token"))};
  choose_end_of_text(vocabulary, config);
  const auto own_file = find("chat_template.jinja");
  vocabulary.chat_template =
      own_file ? read_text_file(*own_file, {}, kLongestTemplate) : template_in(config.raw());
  if (!config.raw().empty()) vocabulary.sources.config = json_text(config.raw());
  read_model_tokens(find, vocabulary);
}

std::string tokenizer_config(const Vocabulary& vocabulary) {
  Json config = vocabulary.sources.config.empty() ? Json::object() : Json::parse(vocabulary.sources.config);
  const std::string source_class = config.value("tokenizer_class", Json()).dump();
  config.emplace("model_input_names", Json::array({"input_ids", "attention_mask"}));
  config.emplace("clean_up_tokenization_spaces", false);
  // GPT2Tokenizer imposes GPT-2's rules, and its end of text for each of these three. The general class takes
  // the files as they stand.
  const bool is_gpt2 = vocabulary.kind == Vocabulary::Kind::byte_pairs && vocabulary.has_gpt2_rules() &&
                       !vocabulary.start_of_text;
  const bool has_gpt2_defaults = source_class == "null" || source_class.starts_with("\"GPT2");
  config["tokenizer_class"] = is_gpt2 && has_gpt2_defaults ? "GPT2Tokenizer" : "PreTrainedTokenizerFast";
  if (vocabulary.end_of_text) {
    const std::string_view end = vocabulary.tokens[*vocabulary.end_of_text];
    if (config["eos_token"].is_null()) config["eos_token"] = end;
    for (const char* key : {"bos_token", "unk_token"}) {
      if (has_gpt2_defaults) config.emplace(key, end);
    }
  }
  if (template_in(config) != vocabulary.chat_template) config["chat_template"] = vocabulary.chat_template;
  return json_text(config, true);
}

Json model_token_ids(const Vocabulary& vocabulary) {
  const auto id = [](std::optional<Token> token) { return token ? Json(*token) : Json(); };
  const std::optional<Token> start =
      vocabulary.start_of_text ? vocabulary.start_of_text : vocabulary.named.bos;
  Json ids = {{"bos_token_id", id(start ? start : vocabulary.end_of_text)},
              {"eos_token_id", id(vocabulary.end_of_sequence())}};
  if (vocabulary.named.pad) ids["pad_token_id"] = *vocabulary.named.pad;
  if (!vocabulary.sources.model_token_ids.empty())
    ids.update(Json::parse(vocabulary.sources.model_token_ids));
  return ids;
}

void add_stop_token(Vocabulary& vocabulary, Token token) {
  Json ids = model_token_ids(vocabulary);
  add_to_list(ids["eos_token_id"], token);
  TokenizerSources& sources = vocabulary.sources;
  sources.model_token_ids = json_text(ids);
  if (sources.generation_config.empty() && ids["eos_token_id"] == token) return;
  Json generation = sources.generation_config.empty() ? ids : Json::parse(sources.generation_config);
  add_to_list(generation["eos_token_id"], token);
  sources.generation_config = json_text(generation, true);
}

}  // namespace gptsmith
