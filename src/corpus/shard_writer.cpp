#include "corpus/shard_writer.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <utility>

#include "core/error.h"
#include "io/files.h"
#include "platform/files.h"

namespace gptsmith {
namespace {

constexpr int64_t kWriteBackBytes = 4 * kMiB;

// The stretches of `whole` outside and inside `chosen`, counted from its start.
std::pair<std::vector<TokenRange>, std::vector<TokenRange>> divide_range(TokenRange whole,
                                                                         std::span<const TokenRange> chosen) {
  std::vector<TokenRange> outside;
  std::vector<TokenRange> inside;
  int64_t at = 0;
  for (const TokenRange& range : chosen) {
    if (range.start >= whole.end) break;
    if (range.start - whole.start > at) outside.push_back({at, range.start - whole.start});
    at = std::min(range.end, whole.end) - whole.start;
    inside.push_back({std::max(range.start, whole.start) - whole.start, at});
  }
  if (at < whole.size()) outside.push_back({at, whole.size()});
  return {outside, inside};
}

}  // namespace

ShardWriter::ShardWriter(Layout layout, State state)
    : layout_(std::move(layout)),
      state_(std::move(state)),
      first_unsynced_part_(std::ssize(state_.checksums)) {}

int64_t ShardWriter::start_of(int64_t part) const {
  const int64_t leading_parts = divide_up(layout_.leading_val_tokens, layout_.shard_tokens);
  if (part < leading_parts) return part * layout_.shard_tokens;
  return layout_.leading_val_tokens + (part - leading_parts) * layout_.shard_tokens;
}

Path ShardWriter::path_of(int64_t part) const {
  return layout_.folder / kUnfinishedFolder / fmt::format("{}{:06}.part", layout_.prefix, part);
}

// Leaves a part with its first `tokens`, and a header that says so.
void ShardWriter::trim_part(int64_t part, int64_t tokens) const {
  File file(path_of(part), File::Mode::append);
  file.truncate(offset_of(tokens));
  std::fstream start(file.path(), std::ios::in | std::ios::out | std::ios::binary);
  if (!(start << npy_header(tokens, layout_.id_bytes) << std::flush))
    throw_file_error("write", file.path(), errno);
  file.sync();
}

// The header is that of a full part, so that its checksum can be taken as it is written.
void ShardWriter::open_part(int64_t part) {
  if (part + 1 >= kMostShards)
    throw InputError("there would be more than {} shards. Raise [[shard-tokens]]", kMostShards);
  const int64_t kept = state_.tokens - start_of(part);
  file_.emplace(path_of(part), File::Mode::append);
  if (kept > 0 && file_->size() < offset_of(kept))
    throw InputError("{} is cut. Delete {} and start again", file_->path().string(), layout_.folder.string());
  file_->truncate(kept > 0 ? offset_of(kept) : 0);
  if (kept == 0) file_->write(npy_header(start_of(part + 1) - start_of(part), layout_.id_bytes));
  checksum_ = Checksum();
  checksum_.add_file(*file_);
}

void ShardWriter::append(std::span<const Token> tokens) {
  while (!tokens.empty()) {
    const int64_t part = std::ssize(state_.checksums);
    if (!file_) open_part(part);
    const int64_t count = std::min<int64_t>(std::ssize(tokens), start_of(part + 1) - state_.tokens);
    const std::string bytes = stored_ids(tokens.first(count), layout_.id_bytes);
    file_->write(bytes);
    checksum_.add(bytes);
    // Starting the disk early leaves little for sync() to wait for.
    if (layout_.id_bytes * state_.tokens % kWriteBackBytes + std::ssize(bytes) >= kWriteBackBytes)
      start_writeback(file_->descriptor());
    state_.tokens += count;
    tokens = tokens.subspan(count);
    if (state_.tokens == start_of(part + 1)) {
      state_.checksums.push_back(checksum_.hex());
      file_.reset();
    }
  }
}

void ShardWriter::sync() {
  for (; first_unsynced_part_ < std::ssize(state_.checksums); ++first_unsynced_part_)
    File(path_of(first_unsynced_part_)).sync();
  if (file_) file_->sync();
}

TokenStream ShardWriter::written() {
  std::vector<Shard> parts;
  for (int64_t part = 0; start_of(part) < state_.tokens; ++part) {
    parts.push_back({.file = path_of(part).filename(),
                     .tokens = std::min(start_of(part + 1), state_.tokens) - start_of(part)});
    if (part == std::ssize(state_.checksums)) trim_part(part, parts.back().tokens);
  }
  return {layout_.folder / kUnfinishedFolder, parts, Split::train, kLargestVocabulary};
}

std::vector<Shard> ShardWriter::publish(std::span<const TokenRange> val) {
  std::vector<Shard> shards;
  std::array<int, 2> counts{};
  const auto next_shard = [&](Split split) {
    const int number = counts[static_cast<size_t>(split)]++;
    return Shard{.file = fmt::format("{}{}_{:06}.npy", layout_.prefix, name_of(split), number),
                 .split = split};
  };
  for (int64_t part = 0; start_of(part) < state_.tokens; ++part) {
    const int64_t start = start_of(part);
    const int64_t end = std::min(start_of(part + 1), state_.tokens);
    while (!val.empty() && val.front().end <= start) val = val.subspan(1);
    const auto [kept, held_out] = divide_range({start, end}, val);
    if (kept.empty() || held_out.empty()) {
      shards.push_back(publish_part(part, end - start, next_shard(kept.empty() ? Split::val : Split::train)));
      continue;
    }
    // The copy comes first, since trimming the part destroys what it copies.
    const Shard val_shard = publish_copy(part, held_out, next_shard(Split::val));
    if (kept.size() == 1 && kept[0].start == 0) {
      shards.push_back(publish_part(part, kept[0].end, next_shard(Split::train)));
    } else {
      shards.push_back(publish_copy(part, kept, next_shard(Split::train)));
      sync_folder(layout_.folder);
      remove_path(path_of(part));
    }
    shards.push_back(val_shard);
  }
  sync_folder(layout_.folder);
  return shards;
}

Shard ShardWriter::publish_part(int64_t part, int64_t tokens, Shard shard) const {
  const bool is_full = tokens == start_of(part + 1) - start_of(part);
  const Path target = layout_.folder / shard.file;
  if (!is_file(target)) {
    if (!is_full) trim_part(part, tokens);
    rename_path(path_of(part), target);
  }
  shard.tokens = tokens;
  shard.checksum = is_full ? state_.checksums[part] : checksum_of_file(target);
  return shard;
}

Shard ShardWriter::publish_copy(int64_t part, std::span<const TokenRange> ranges, Shard shard) const {
  const Path target = layout_.folder / shard.file;
  for (const TokenRange& range : ranges) shard.tokens += range.size();
  if (!is_file(target)) {
    const Shard whole{.file = path_of(part).filename(),
                      .tokens = std::min(start_of(part + 1), state_.tokens) - start_of(part)};
    trim_part(part, whole.tokens);
    const TokenStream source(path_of(part).parent_path(), {&whole, 1}, whole.split, kLargestVocabulary);
    StagedFile staged(target);
    staged.file().write(npy_header(shard.tokens, layout_.id_bytes));
    for (const TokenRange& range : ranges) {
      source.scan(range.start, range.size(), [&](int64_t /*position*/, std::span<const Token> block) {
        staged.file().write(stored_ids(block, layout_.id_bytes));
      });
    }
    staged.commit();
  }
  shard.checksum = checksum_of_file(target);
  return shard;
}

}  // namespace gptsmith
