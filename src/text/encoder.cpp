#include "text/encoder.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>
#include <utility>

#include "text/lookup_table.h"
#include "text/string_map.h"

namespace gptsmith {
namespace {

constexpr int kBucketBits = 17;
constexpr size_t kKeyBytes = 15;
constexpr size_t kLongestRememberedPiece = 64;
constexpr size_t kMostLongPieces = 20'000;
constexpr size_t kTokensPerFlush = 4096;

// For each half of a key, by length, the bits that hold the piece. A piece that is too long keeps none.
constexpr auto kKeyMasks = [] {
  std::array<std::array<uint64_t, 17>, 2> masks{};
  for (size_t length = 0; length < 16; ++length)
    for (size_t byte = 0; byte < length; ++byte) masks[byte / 8][length] |= uint64_t{0xFF} << (byte % 8 * 8);
  return masks;
}();

}  // namespace

// A short piece padded with zeros, and its length in the last byte.
struct PieceKey {
  uint64_t low;
  uint64_t high;

  // It reads 16 bytes. All long pieces have one key, which is never stored.
  static PieceKey of(const char* piece, size_t length) {
    PieceKey bytes;
    std::memcpy(&bytes, piece, sizeof(bytes));
    length = std::min(length, kKeyBytes + 1);
    return {bytes.low & kKeyMasks[0][length], (bytes.high & kKeyMasks[1][length]) | (length << 56)};
  }

  size_t bucket() const { return ((low ^ std::rotr(high, 29)) * 0x9E3779B97F4A7C15U) >> (64 - kBucketBits); }
  bool operator==(const PieceKey& other) const { return ((low ^ other.low) | (high ^ other.high)) == 0; }
};

template <typename Id>
class Encoder::Cache {
 public:
  explicit Cache(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  void append(std::string_view text, std::vector<Token>& tokens) {
    tokenizer_.splitter().split(text, [&](std::string_view rest, const PieceBatch& batch) {
      look_up(rest, batch, tokens);
      if (found_count_ >= kTokensPerFlush) flush(tokens);
    });
    flush(tokens);
  }

 private:
  static constexpr size_t kEntryTokens = 16 / sizeof(Id) - 1;

  struct Entry {
    PieceKey key;
    std::array<Id, kEntryTokens> tokens;
    Id count;

    std::span<const Id> held() const { return {tokens.data(), static_cast<size_t>(count)}; }
  };

  // One cache line. A newcomer takes the second place, and the first only when it is met again.
  struct alignas(64) Bucket {
    Entry first;
    Entry second;
  };

  struct Lookup {
    PieceKey key;
    Bucket* bucket;
  };

  // A piece that has to be merged. It waits for others, since MergeTable is faster with a group.
  struct Waiting {
    Lookup lookup;
    size_t place;  // Of its tokens among found_.
  };

  void look_up(std::string_view text, const PieceBatch& batch, std::vector<Token>& tokens) {
    const size_t count = batch.count;
    const bool can_read_keys = batch.bounds[count - 1] + sizeof(PieceKey) <= text.size();
    const char* bytes =
        can_read_keys ? text.data() : padded_.assign(text).append(sizeof(PieceKey), '\0').data();
    std::array<Lookup, PieceBatch::kCapacity> lookups;
    Bucket* const buckets = buckets_.data();
    const auto prepare = [&](size_t i) {
      const size_t start = batch.bounds[i];
      const PieceKey key = PieceKey::of(bytes + start, batch.bounds[i + 1] - start);
      lookups[i] = {key, &buckets[key.bucket()]};
      __builtin_prefetch(lookups[i].bucket);
    };
    // Most buckets are not in the nearest cache, so each is asked for well before it is read.
    constexpr size_t kAhead = 48;
    for (size_t i = 0; i < std::min(count, kAhead); ++i) prepare(i);

    Id* end = &found_[found_count_];
    for (size_t i = 0; i < count; ++i) {
      if (i + kAhead < count) [[likely]]
        prepare(i + kAhead);
      const Lookup& lookup = lookups[i];
      const Entry& entry = lookup.bucket->first;
      if (entry.key == lookup.key) [[likely]] {
        // Copying the count and all of an entry's places, used or not, is one move and needs no branch.
        const size_t entry_count = entry.count;
        std::memcpy(end, reinterpret_cast<const char*>(&entry) + sizeof(PieceKey),
                    sizeof(Entry) - sizeof(PieceKey));
        end += entry_count;
        continue;
      }
      found_count_ = end - found_.data();
      look_further(batch.piece(text, i), lookup, tokens);
      end = found_.data() + found_count_;
    }
    found_count_ = end - found_.data();
  }

  [[gnu::noinline]] void look_further(std::string_view piece, const Lookup& lookup,
                                      std::vector<Token>& tokens) {
    const auto add = [&](std::span<const Id> known) {
      std::copy(known.begin(), known.end(), &found_[found_count_]);
      found_count_ += known.size();
    };
    Bucket& bucket = *lookup.bucket;
    if (bucket.second.key == lookup.key) {
      std::swap(bucket.first, bucket.second);
      return add(bucket.first.held());
    }
    if (piece.size() > kEntryTokens && piece.size() <= kLongestRememberedPiece)
      if (const auto known = long_pieces_.find(piece); known != long_pieces_.end()) return add(known->second);
    waiting_.push_back({lookup, found_count_});
    waiting_pieces_.push_back(piece);
    if (waiting_.size() == MergeTable::kLargestGroup) flush(tokens);
  }

  void remember(std::string_view piece, const Lookup& lookup, std::span<const Token> tokens) {
    if (piece.size() <= kKeyBytes && tokens.size() <= kEntryTokens) {
      Bucket& bucket = *lookup.bucket;
      // A piece may be in its group twice.
      Entry& entry = bucket.first.count == 0 || bucket.first.key == lookup.key ? bucket.first : bucket.second;
      entry = {.key = lookup.key, .count = static_cast<Id>(tokens.size())};
      std::copy(tokens.begin(), tokens.end(), entry.tokens.begin());
    } else if (piece.size() <= kLongestRememberedPiece) {
      if (long_pieces_.size() == kMostLongPieces) long_pieces_.clear();
      long_pieces_.try_emplace(std::string(piece), tokens.begin(), tokens.end());
    }
  }

  void flush(std::vector<Token>& tokens) {
    std::array<size_t, MergeTable::kLargestGroup + 1> bounds{};
    merged_.clear();
    tokenizer_.merges().append_tokens(waiting_pieces_, merged_, std::span(bounds).subspan(1));

    const size_t start = tokens.size();
    tokens.resize(start + found_count_ + merged_.size());
    Token* end = tokens.data() + start;
    const std::span<const Id> found(found_.data(), found_count_);
    size_t copied = 0;
    for (size_t i = 0; i < waiting_.size(); ++i) {
      const auto merged = std::span(merged_).subspan(bounds[i], bounds[i + 1] - bounds[i]);
      end = copy_ids(found.subspan(copied, waiting_[i].place - copied), end);
      end = std::copy(merged.begin(), merged.end(), end);
      copied = waiting_[i].place;
      remember(waiting_pieces_[i], waiting_[i].lookup, merged);
    }
    copy_ids(found.subspan(copied), end);
    found_count_ = 0;
    waiting_.clear();
    waiting_pieces_.clear();
  }

  const Tokenizer& tokenizer_;
  LookupTable<Bucket> buckets_{size_t{1} << kBucketBits};
  StringMap<std::vector<Id>> long_pieces_;  // Those that no entry can hold.
  // The tokens since the last flush, without those of waiting pieces.
  std::vector<Id> found_ = std::vector<Id>(kTokensPerFlush + PieceBatch::kCapacity * kLongestRememberedPiece);
  size_t found_count_ = 0;
  std::vector<Waiting> waiting_;
  std::vector<std::string_view> waiting_pieces_;
  std::vector<Token> merged_;
  std::string padded_;  // The end of a text, with room to read a key.
};

Encoder::Encoder(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {
  if (tokenizer.vocabulary().merges.empty()) return;
  if (tokenizer.vocab_size() <= kLargestNarrowVocabulary) {
    narrow_ = std::make_unique<Cache<uint16_t>>(tokenizer);
  } else {
    wide_ = std::make_unique<Cache<Token>>(tokenizer);
  }
}

Encoder::~Encoder() = default;

void Encoder::append(std::string_view text, std::vector<Token>& tokens) {
  if (!narrow_ && !wide_) {
    const std::vector<Token> all = tokenizer_->encode(text);
    tokens.insert(tokens.end(), all.begin(), all.end());
    return;
  }
  tokenizer_->segmenter().segment(text, {.on_text =
                                             [&](std::string_view part) {
                                               narrow_ ? narrow_->append(part, tokens)
                                                       : wide_->append(part, tokens);
                                             },
                                         .on_token = [&](Token token) { tokens.push_back(token); }});
}

}  // namespace gptsmith
