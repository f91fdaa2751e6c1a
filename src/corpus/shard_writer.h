// Writes a stream of ids, of a length that is not known in advance, as shards.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/token_stream.h"
#include "io/checksum.h"

namespace gptsmith {

struct TokenRange {
  int64_t start = 0;
  int64_t end = 0;

  int64_t size() const { return end - start; }
};

// The ids first go into parts in DATA/unfinished. Only when all are there is it known where the validation
// split lies, and the parts become shards.
class ShardWriter {
 public:
  struct Layout {
    Path folder;         // DATA
    std::string prefix;  // Of the files' names.
    int64_t shard_tokens = 0;
    int64_t leading_val_tokens = 0;  // A part ends after these, so that none has to be divided.
    int64_t id_bytes = 2;
  };

  // All that is needed to continue after sync(). The checksums are those of the full parts.
  struct State {
    int64_t tokens = 0;
    std::vector<std::string> checksums;
  };

  // Anything that was written after `state` is discarded by the first append.
  ShardWriter(Layout layout, State state);

  void append(std::span<const Token> tokens);
  void sync();
  const State& state() const { return state_; }

  // Ends the writing, and gives all the ids to read.
  TokenStream written();

  // Moves the parts into DATA. The ids in `val`, which is in order, go to the validation split. If this is
  // interrupted, a writer with the same state can do it again.
  std::vector<Shard> publish(std::span<const TokenRange> val);

 private:
  int64_t offset_of(int64_t position) const { return kNpyHeaderBytes + layout_.id_bytes * position; }
  void trim_part(int64_t part, int64_t tokens) const;
  int64_t start_of(int64_t part) const;
  Path path_of(int64_t part) const;
  Shard publish_part(int64_t part, int64_t tokens, Shard shard) const;
  Shard publish_copy(int64_t part, std::span<const TokenRange> ranges, Shard shard) const;
  void open_part(int64_t part);

  Layout layout_;
  State state_;
  std::optional<File> file_;
  Checksum checksum_;
  int64_t first_unsynced_part_;
};

}  // namespace gptsmith
