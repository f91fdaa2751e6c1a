#include "data/dataset.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "data/foreign_shards.h"
#include "data/token_stream.h"
#include "hub/model_location.h"
#include "io/checksum.h"
#include "io/files.h"

namespace gptsmith {
namespace {

// Opening reads about this many tokens, which takes some tens of milliseconds.
constexpr int64_t kTokensCheckedOnOpening = 32 * kMiB;
constexpr int64_t kSampledTokens = 4 * kKiB;

Manifest describe_foreign_folder(const Path& folder, const Tokenizer* tokenizer) {
  Manifest manifest{.tokenizer = tokenizer != nullptr ? tokenizer->identity() : "gpt2",
                    .vocab_size = tokenizer != nullptr ? tokenizer->vocab_size() : kGpt2VocabSize,
                    .end_of_text = tokenizer != nullptr ? tokenizer->end_of_text() : kGpt2EndOfText,
                    .shards = find_foreign_shards(folder)};
  if (manifest.shards.empty()) {
    throw InputError(
        "{} holds no {} and no shards. Make a data folder with gptsmith prepare TEXT [[out=DATA]]",
        folder.string(), kManifestFile);
  }
  for (Shard& shard : manifest.shards) shard.tokens = read_shard_layout(File(folder / shard.file)).count;
  return manifest;
}

void require_matching_tokenizer(const Path& folder, const Manifest& manifest, const Tokenizer* tokenizer) {
  if (tokenizer == nullptr)
    throw InputError("{} is missing. Copy or prepare the data again", (folder / "tokenizer.json").string());
  const std::string identity = tokenizer->identity();
  if (identity != manifest.tokenizer || tokenizer->vocab_size() != manifest.vocab_size) {
    throw InputError(
        "the shards in {} were made with the tokenizer {} ({} ids), but its tokenizer.json is {} ({} ids). "
        "Prepare the data again",
        folder.string(), manifest.tokenizer, manifest.vocab_size, identity, tokenizer->vocab_size());
  }
}

// A bare file does not say how wide its ids are.
void refuse_wide_ids(const Path& file, std::span<const Token> sample) {
  std::array<int64_t, 2> nonzero{};
  for (size_t i = 0; i < sample.size(); ++i) nonzero.at(i % 2) += static_cast<int>(sample[i] != 0);
  if (file.extension() == ".bin" && nonzero[0] >= 32 && nonzero[1] == 0)
    throw InputError("{} seems to hold 32-bit ids: every second value is 0. Save it as uint16",
                     file.string());
}

// Checks each shard's size and the ids at its two ends, and adds all that tells it from another to
// `identity`.
void sample_shards(const std::shared_ptr<const ShardFiles>& files, const std::vector<Shard>& shards,
                   int64_t bound, Checksum& identity) {
  std::vector<Token> sample;
  for (const Shard& shard : shards) {
    const TokenStream stream(files, {&shard, 1}, shard.split, bound);
    stream.check_sizes();
    identity.add(fmt::format("{} {} {}\n", name_of(shard.split), shard.tokens, shard.checksum));
    sample.resize(std::min(shard.tokens, kSampledTokens));
    for (const int64_t first : {int64_t{0}, shard.tokens - std::ssize(sample)}) {
      stream.read(first, sample);
      const std::string stored = stored_ids(sample, id_bytes_for(bound));
      identity.add(stored);
    }
    refuse_wide_ids(files->folder() / shard.file, sample);
  }
}

void verify_shards(const std::shared_ptr<const ShardFiles>& files, const std::vector<Shard>& shards,
                   int64_t bound) {
  for (const Shard& shard : shards) {
    TokenStream(files, {&shard, 1}, shard.split, bound).scan(0, shard.tokens, [](int64_t, auto) {});
    const File file = files->open(shard);
    if (!shard.checksum.empty() && checksum_of_file(file) != shard.checksum)
      throw InputError("{} is damaged: its checksum is not the manifest's. Copy or prepare the data again",
                       file.path().string());
  }
}

}  // namespace

Dataset::Dataset(const std::filesystem::path& folder) : folder_(folder) {
  if (is_file(folder)) {
    if (folder.extension() == ".bin" || folder.extension() == ".npy")
      throw InputError("{} is one shard. Name the folder that holds it", folder.string());
    throw InputError("{0} is a file, not a data folder. Make one with gptsmith prepare {0} [[out=DATA]]",
                     folder.string());
  }
  if (!is_folder(folder))
    throw InputError("the data folder {} does not exist. Make it with `gptsmith prepare`", folder.string());

  files_ = std::make_shared<const ShardFiles>(folder);
  if (is_file(folder / kManifestFile)) {
    manifest_ = read_manifest(folder);
    tokenizer_ = find_tokenizer(folder.string());
    require_matching_tokenizer(folder, manifest_, tokenizer_.get());
  } else if (is_folder(folder / kUnfinishedFolder)) {
    throw InputError("{} is unfinished. Run the same `gptsmith prepare` again to complete it",
                     folder.string());
  } else {
    tokenizer_ = find_foreign_tokenizer(folder);
    manifest_ = describe_foreign_folder(folder, tokenizer_.get());
  }

  Checksum identity;
  identity.add(manifest_.tokenizer);
  sample_shards(files_, manifest_.shards, vocab_size(), identity);
  sample_shards(files_, manifest_.marks, kMarkCount, identity);
  identity_ = identity.hex();
  if (tokens(Split::train) + tokens(Split::val) <= kTokensCheckedOnOpening) verify();
}

void Dataset::verify() const {
  verify_shards(files_, manifest_.shards, vocab_size());
  verify_shards(files_, manifest_.marks, kMarkCount);
}

bool is_data_folder(const std::filesystem::path& path) {
  if (!is_folder(path) || is_model_folder(path)) return false;
  return is_file(path / kManifestFile) || is_folder(path / kUnfinishedFolder) ||
         !find_foreign_shards(path).empty();
}

}  // namespace gptsmith
