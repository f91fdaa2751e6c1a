// A folder of token shards, opened for reading.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "data/shard_files.h"
#include "text/tokenizer.h"

namespace gptsmith {

class Dataset {
 public:
  // Opens what `prepare` wrote, or the shards of build-nanogpt, llm.c or nanoGPT. Every shard's header and
  // size are checked, and all of a small data set's contents. Of a large one a sample is checked here, and
  // each id as it is read. Throws InputError, naming the file at fault.
  explicit Dataset(const std::filesystem::path& folder);

  // Null for other tools' shards that come without one. Those are taken to hold GPT-2's ids.
  const std::shared_ptr<const Tokenizer>& tokenizer() const { return tokenizer_; }
  const std::string& tokenizer_identity() const { return manifest_.tokenizer; }
  int64_t vocab_size() const { return manifest_.vocab_size; }
  int64_t tokens(Split split) const { return manifest_.tokens(split); }
  bool is_chat() const { return manifest_.is_chat; }
  bool has_pairs() const { return manifest_.has_pairs; }

  // Changes with the contents, and not with the folder's name or place.
  const std::string& identity() const { return identity_; }

  const std::filesystem::path& folder() const { return folder_; }
  const std::shared_ptr<const ShardFiles>& files() const { return files_; }
  const Manifest& manifest() const { return manifest_; }

  // Reads everything, and throws InputError for a wrong checksum or an id outside the vocabulary.
  void verify() const;

 private:
  std::filesystem::path folder_;
  std::shared_ptr<const ShardFiles> files_;
  Manifest manifest_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::string identity_;
};

// Whether `path` is meant as a data folder, be it finished or not.
bool is_data_folder(const std::filesystem::path& path);

}  // namespace gptsmith
