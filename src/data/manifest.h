// The table of contents of a data folder. docs/data.md describes its stored form, manifest.json.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace gptsmith {

constexpr std::string_view kManifestFile = "manifest.json";
// Where `prepare` works until the manifest is written.
constexpr std::string_view kUnfinishedFolder = "unfinished";

constexpr int64_t kMostShards = 100'000;

enum class Split : uint8_t { train, val };

constexpr std::string_view name_of(Split split) { return split == Split::train ? "train" : "val"; }

// Chat data has one mark for each token, in files that lie beside the shards. A pair of
// preferences is the chosen conversation and then the rejected one.
enum Mark : uint8_t {
  kUnscored = 0,
  kScored = 1,
  kConversationStart = 2,
  kRejectedStart = 3,
  kMarkCount = 4
};

// Of each id in a shard.
constexpr int64_t id_bytes_for(int64_t vocab_size) { return vocab_size <= kLargestNarrowVocabulary ? 2 : 4; }
// The ids as such a shard holds them.
std::string stored_ids(std::span<const Token> ids, int64_t id_bytes);

struct Shard {
  std::string file;  // A name within the folder.
  Split split = Split::train;
  int64_t tokens = 0;
  std::string checksum;  // Of the whole file. Other tools' shards have none.
};

struct Manifest {
  bool is_chat = false;
  bool has_pairs = false;  // Then it is a chat too, and its documents are pairs.
  std::string tokenizer;   // Its identity.
  int64_t vocab_size = 0;
  std::optional<Token> end_of_text;
  int64_t documents = 0;      // 0 if unknown.
  std::vector<Shard> shards;  // Each split is its shards joined in this order.
  std::vector<Shard> marks;

  int64_t tokens(Split split) const;
};

Manifest read_manifest(const std::filesystem::path& folder);
void write_manifest(const std::filesystem::path& folder, const Manifest& manifest);

}  // namespace gptsmith
