#include "data/token_stream.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/units.h"

namespace gptsmith {
namespace {

constexpr size_t kOpenShards = 8;

// llm.c's header is 256 int32 values: a mark, a version, the count, and zeros.
constexpr int64_t kLlmcHeaderBytes = 1024;
constexpr int32_t kLlmcMark = 20240520;
constexpr int32_t kLlmcLlamaMark = 20240801;

NpyArray read_bin_layout(const File& file) {
  const std::string name = file.path().string();
  const int64_t size = file.size();
  std::string start(std::min(size, kLlmcHeaderBytes), '\0');
  file.read_at(0, start.data(), std::ssize(start));
  std::array<int32_t, 3> header{};
  std::memcpy(header.data(), start.data(), std::min(start.size(), sizeof(header)));
  const auto [mark, version, count] = header;

  if (mark == kLlmcLlamaMark)
    throw InputError("{} holds Llama 3's ids. Make it again with GPT-2's tokenizer", name);
  if (mark == kLlmcMark) {
    if (version != 1)
      throw InputError("{} is an llm.c shard of version {}, and only 1 is known", name, version);
    if (count < 0 || size != kLlmcHeaderBytes + 2 * int64_t{count}) {
      throw InputError(
          "{} is cut or damaged: it has {} bytes, and its header promises {} tokens. Copy it again", name,
          format_count(size), format_count(count));
    }
    return {.count = count, .offset = kLlmcHeaderBytes};
  }

  // Real ids are never all made of printable bytes for long.
  const std::string_view head = std::string_view(start).substr(0, 128);
  if (size >= 8 &&
      std::all_of(head.begin(), head.end(), [](char byte) { return byte >= '\t' && byte <= '~'; }))
    throw InputError("{} holds text, perhaps a server's error page, and not token ids. Download it again",
                     name);
  if (file.path().stem() != "train" && file.path().stem() != "val")
    throw InputError("{} lacks llm.c's header. Only train.bin and val.bin may be bare ids", name);
  if (size % 2 != 0)
    throw InputError("{} is cut: 16-bit ids cannot fill {} bytes. Copy it again", name, size);
  return {.count = size / 2};
}

// An id of 2^31 or more counts as large, and not as negative.
uint32_t largest_of(std::span<const Token> tokens) {
  uint32_t largest = 0;
  size_t i = 0;
  // The fixed length lets the compiler vectorise this.
  for (constexpr size_t kRun = 256; i + kRun <= tokens.size(); i += kRun)
    for (size_t j = 0; j < kRun; ++j) largest = std::max(largest, static_cast<uint32_t>(tokens[i + j]));
  for (; i < tokens.size(); ++i) largest = std::max(largest, static_cast<uint32_t>(tokens[i]));
  return largest;
}

}  // namespace

NpyArray read_shard_layout(const File& file) {
  return file.path().extension() == ".bin" ? read_bin_layout(file) : read_npy_header(file);
}

TokenStream::TokenStream(std::shared_ptr<const ShardFiles> files, std::span<const Shard> shards, Split split,
                         int64_t bound)
    : files_(std::move(files)), bound_(bound) {
  for (const Shard& shard : shards) {
    if (shard.split != split) continue;
    shards_.push_back(shard);
    starts_.push_back(starts_.back() + shard.tokens);
  }
}

void TokenStream::check_sizes() const {
  for (size_t index = 0; index < shards_.size(); ++index) open(index);
}

std::shared_ptr<const TokenStream::OpenShard> TokenStream::open(size_t index) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& shard : recent_)
    if (shard->index == index) return shard;

  File file = files_->open(shards_[index]);
  files_->require_unchanged(shards_[index], file);
  const NpyArray layout = read_shard_layout(file);
  if (layout.count != shards_[index].tokens) {
    throw InputError("{} holds {} tokens and should hold {}. Copy or prepare the data again",
                     file.path().string(), format_count(layout.count), format_count(shards_[index].tokens));
  }
  if (recent_.size() == kOpenShards) recent_.pop_front();
  return recent_.emplace_back(std::make_shared<const OpenShard>(OpenShard{index, std::move(file), layout}));
}

void TokenStream::read(int64_t first, std::span<Token> out) const {
  if (first < 0 || first + std::ssize(out) > size())
    throw Error("read past the end of the tokens in {}", files_->folder().string());
  while (!out.empty()) {
    const size_t index = std::upper_bound(starts_.begin(), starts_.end(), first) - starts_.begin() - 1;
    const int64_t count = std::min<int64_t>(std::ssize(out), starts_[index + 1] - first);
    const std::shared_ptr<const OpenShard> shard = open(index);
    read_within(*shard, first - starts_[index], out.first(count));
    files_->require_unchanged(shards_[index], shard->file);
    first += count;
    out = out.subspan(count);
  }
}

void TokenStream::read_within(const OpenShard& shard, int64_t first, std::span<Token> out) const {
  const int64_t width = shard.layout.element_bytes;
  const int64_t offset = shard.layout.offset + first * width;
  if (width == sizeof(Token)) {
    shard.file.read_at(offset, out.data(), std::ssize(out) * width);
  } else if (width == sizeof(uint16_t)) {
    std::vector<uint16_t> narrow(out.size());
    shard.file.read_at(offset, narrow.data(), std::ssize(out) * width);
    copy_ids<uint16_t>(narrow, out.data());
  }
  if ((width == sizeof(Token) || width == sizeof(uint16_t)) && largest_of(out) < bound_) return;

  // Ids of another width, or a second look to find the one at fault.
  std::vector<char> bytes(out.size() * width);
  shard.file.read_at(offset, bytes.data(), std::ssize(bytes));
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    uint64_t id = 0;
    std::memcpy(&id, &bytes[i * width], width);
    if (id >= static_cast<uint64_t>(bound_)) {
      throw InputError(
          "{} holds id {} at position {}, outside the vocabulary of {}. It is damaged, or was made "
          "with another tokenizer",
          shard.file.path().string(), id, first + i, bound_);
    }
    out[i] = static_cast<Token>(id);
  }
}

}  // namespace gptsmith
