// Reading the ids in shards.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "data/shard_files.h"
#include "io/npy.h"

namespace gptsmith {

// Where the ids lie in a .npy file, in one of llm.c's .bin files, or in nanoGPT's train.bin or val.bin.
// Throws InputError if the file is cut or is no shard.
NpyArray read_shard_layout(const File& file);

// The shards of one split as one sequence. It reads with pread and maps nothing, so the system's file cache
// holds the data and the process's resident set does not. Threads may share one.
class TokenStream {
 public:
  // Of `shards`, those of `split` are used. A value of `bound` or more is refused when it is read.
  TokenStream(std::shared_ptr<const ShardFiles> files, std::span<const Shard> shards, Split split,
              int64_t bound);
  TokenStream(const Path& folder, std::span<const Shard> shards, Split split, int64_t bound)
      : TokenStream(std::make_shared<const ShardFiles>(folder), shards, split, bound) {}

  int64_t size() const { return starts_.back(); }

  // Fills `out` from position `first` onward. Throws InputError, naming the shard.
  void read(int64_t first, std::span<Token> out) const;

  // Calls visit(position, block) for consecutive blocks of [first, first + count).
  template <typename Visit>
  void scan(int64_t first, int64_t count, const Visit& visit) const {
    std::vector<Token> block;
    for (int64_t done = 0; done < count; done += std::ssize(block)) {
      block.resize(std::min(count - done, 64 * kKiB));
      read(first + done, block);
      visit(first + done, std::span<const Token>(block));
    }
  }

  // Opens every shard, and throws InputError for one that does not hold its count of tokens.
  void check_sizes() const;

 private:
  struct OpenShard {
    size_t index;
    File file;
    NpyArray layout;
  };

  std::shared_ptr<const OpenShard> open(size_t index) const;
  void read_within(const OpenShard& shard, int64_t first, std::span<Token> out) const;

  std::shared_ptr<const ShardFiles> files_;
  std::vector<Shard> shards_;
  std::vector<int64_t> starts_{0};  // Of each shard, and the end.
  int64_t bound_;
  mutable std::mutex mutex_;
  mutable std::deque<std::shared_ptr<const OpenShard>> recent_;
};

}  // namespace gptsmith
