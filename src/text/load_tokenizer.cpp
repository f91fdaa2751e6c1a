#include <array>
#include <utility>

#include "core/error.h"
#include "core/settings.h"
#include "hub/hub.h"
#include "hub/model_location.h"
#include "io/files.h"
#include "io/json.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"
#include "text/vocabulary_files.h"

namespace gptsmith {
namespace {

// Merges and ids, as Hugging Face and as OpenAI name them.
constexpr std::array<std::pair<const char*, const char*>, 2> kMergeFiles{
    {{"merges.txt", "vocab.json"}, {"vocab.bpe", "encoder.json"}}};

std::optional<Vocabulary> find_vocabulary(const FileFinder& find) {
  if (const auto whole = find("tokenizer.json")) return read_tokenizer_json(*whole);
  for (const auto& [merges_name, ids_name] : kMergeFiles)
    if (const auto merges = find(merges_name)) return read_merges_file(*merges, find(ids_name));
  return std::nullopt;
}

std::shared_ptr<const Tokenizer> configured(Vocabulary vocabulary, const FileFinder& find) {
  read_tokenizer_config(find, vocabulary);
  return std::make_shared<const Tokenizer>(std::move(vocabulary));
}

std::shared_ptr<const Tokenizer> load_tokenizer_file(const Path& path) {
  const FileFinder beside = [&](const std::string& name) {
    const Path other = path.parent_path() / name;
    return is_file(other) ? std::optional(other) : std::nullopt;
  };
  for (const auto& [merges_name, ids_name] : kMergeFiles) {
    if (path.filename() == merges_name) return configured(read_merges_file(path, beside(ids_name)), beside);
    if (path.filename() == ids_name)
      return configured(read_merges_file(path.parent_path() / merges_name, path), beside);
  }
  const bool is_json = path.extension() == ".json";
  return configured(is_json ? read_tokenizer_json(path) : read_merges_file(path, std::nullopt), beside);
}

// It never changes, so a copy in the cache is used without asking the hub.
std::shared_ptr<const Tokenizer> load_gpt2_tokenizer() {
  HubRepository hub("openai-community/gpt2");
  std::optional<Vocabulary> vocabulary =
      find_vocabulary([&](const std::string& name) { return hub.cached_file(name); });
  if (!vocabulary) vocabulary = find_vocabulary([&](const std::string& name) { return hub.file(name); });
  if (!vocabulary) {
    throw InputError(
        "GPT-2's vocabulary is not in the Hugging Face cache, and cannot be downloaded now. Pass "
        "[[tokenizer]] with the path of its tokenizer.json or vocab.bpe, or bytes, chars or bpe:N");
  }
  return std::make_shared<const Tokenizer>(std::move(*vocabulary));
}

}  // namespace

std::shared_ptr<const Tokenizer> find_tokenizer(const std::string& model) {
  const ModelLocation location(model);
  const FileFinder find = [&](const std::string& name) { return location.find(name); };
  std::optional<Vocabulary> vocabulary = find_vocabulary(find);
  return vocabulary ? configured(std::move(*vocabulary), find) : nullptr;
}

std::shared_ptr<const Tokenizer> load_tokenizer(const std::string& name) {
  if (name == "gpt2") return load_gpt2_tokenizer();
  if (name == "bytes") return std::make_shared<const Tokenizer>(plain_bytes_vocabulary());
  if (name == "chars" || name.starts_with("bpe:"))
    throw InputError("the tokenizer {} is made from a text by `prepare`. Name the data folder that it wrote",
                     name);
  if (is_file(name)) return load_tokenizer_file(name);
  // A near miss of one of our own names is not worth asking the hub about.
  const std::array<std::string, 4> own_names{"gpt2", "bytes", "chars", "bpe:N"};
  if (!is_folder(name) && (!is_hub_name(name) || closest_name(name, own_names))) {
    throw InputError(
        "there is no tokenizer '{}'. Use gpt2, bytes, chars, bpe:N, a tokenizer's file, a model or "
        "data folder, or a hub name",
        name);
  }
  std::shared_ptr<const Tokenizer> tokenizer = find_tokenizer(name);
  // PEFT saves none with its adapters.
  if (const auto adapter = tokenizer ? std::nullopt : ModelLocation(name).find(kAdapterConfigFile))
    tokenizer =
        find_tokenizer(JsonValue::read(*adapter, {.bytes = 4 * kMiB})["base_model_name_or_path"].text());
  if (!tokenizer) throw InputError("{} has no tokenizer.json, merges.txt or vocab.bpe", name);
  return tokenizer;
}

}  // namespace gptsmith
