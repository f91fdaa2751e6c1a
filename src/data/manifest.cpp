#include "data/manifest.h"

#include <nlohmann/json.hpp>

#include "io/files.h"
#include "io/json.h"

namespace gptsmith {
namespace {

constexpr int64_t kManifestVersion = 2;  // Written only for ids of 32 bits, and for pairs.
constexpr std::string_view kManifestFormat = "gptsmith-data";
constexpr int64_t kMostShardTokens = int64_t{1} << 40;

std::vector<Shard> shards_from_json(const JsonValue& list) {
  std::vector<Shard> shards;
  for (const JsonValue& entry : list.elements()) {
    const std::string& file = entry["file"].text();
    const std::string& split = entry["split"].text();
    if (file.empty() || !stays_inside(file)) entry["file"].refuse("the name of a file in the folder");
    if (split != "train" && split != "val") entry["split"].refuse(R"("train" or "val")");
    shards.push_back({.file = file,
                      .split = split == "train" ? Split::train : Split::val,
                      .tokens = entry["tokens"].integer(0, kMostShardTokens),
                      .checksum = entry["xxh3"].text()});
  }
  return shards;
}

Json shards_to_json(const std::vector<Shard>& shards) {
  Json list = Json::array();
  for (const Shard& shard : shards)
    list.push_back({{"file", shard.file},
                    {"split", name_of(shard.split)},
                    {"tokens", shard.tokens},
                    {"xxh3", shard.checksum}});
  return list;
}

}  // namespace

std::string stored_ids(std::span<const Token> ids, int64_t id_bytes) {
  std::string bytes(ids.size() * id_bytes, '\0');
  if (id_bytes == sizeof(uint16_t)) {
    copy_ids(ids, reinterpret_cast<uint16_t*>(bytes.data()));
  } else {
    copy_ids(ids, reinterpret_cast<uint32_t*>(bytes.data()));
  }
  return bytes;
}

int64_t Manifest::tokens(Split split) const {
  int64_t total = 0;
  for (const Shard& shard : shards) total += shard.split == split ? shard.tokens : 0;
  return total;
}

Manifest read_manifest(const std::filesystem::path& folder) {
  const JsonValue root = JsonValue::read(folder / kManifestFile, {.values = 16 * kMostShards});
  if (root["format"].text() != kManifestFormat) root["format"].refuse(kManifestFormat);
  root.format_version(kManifestVersion);
  Manifest manifest{
      .is_chat = root.has("marks"),
      .has_pairs = root.has("marks") && root.has("preferences") && root["preferences"].boolean(),
      .tokenizer = root["tokenizer"].text(),
      .vocab_size = root["vocab_size"].integer(1, kLargestVocabulary),
      .documents = root["documents"].integer(0, INT64_MAX),
      .shards = shards_from_json(root["shards"])};
  if (root.has("end_of_text")) manifest.end_of_text = root["end_of_text"].integer(0, manifest.vocab_size - 1);
  if (manifest.is_chat) manifest.marks = shards_from_json(root["marks"]);
  return manifest;
}

void write_manifest(const std::filesystem::path& folder, const Manifest& manifest) {
  Json root = {
      {"format", kManifestFormat},
      {"version", id_bytes_for(manifest.vocab_size) == 2 && !manifest.has_pairs ? 1 : kManifestVersion},
      {"tokenizer", manifest.tokenizer},
      {"vocab_size", manifest.vocab_size},
      {"documents", manifest.documents},
      {"shards", shards_to_json(manifest.shards)}};
  if (manifest.end_of_text) root["end_of_text"] = *manifest.end_of_text;
  if (manifest.has_pairs) root["preferences"] = true;
  if (manifest.is_chat) root["marks"] = shards_to_json(manifest.marks);
  write_file(folder / kManifestFile, json_text(root, true));
}

}  // namespace gptsmith
