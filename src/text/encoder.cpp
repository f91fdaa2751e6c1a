#include "text/encoder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/error.h"

namespace gptsmith {
namespace {

constexpr int kBucketBits = 17;
constexpr size_t kLongestRememberedPiece = 64;
constexpr size_t kMostLongPieces = 20'000;

// By length, the bits of a key that hold the piece. A piece that is too long keeps none.
constexpr auto kKeyMasks = [] {
  std::array<std::array<uint64_t, 2>, 17> masks{};
  for (size_t length = 0; length < 16; ++length)
    for (size_t byte = 0; byte < length; ++byte) masks[length][byte / 8] |= uint64_t{0xFF} << (byte % 8 * 8);
  return masks;
}();

}  // namespace

void require_storable_ids(int64_t vocab_size) {
  if (vocab_size > kLargestStoredVocabulary) {
    throw InputError("the tokenizer has {} ids, and a shard can hold at most {}. Choose a smaller vocabulary",
                     vocab_size, kLargestStoredVocabulary);
  }
}

Encoder::Encoder(const Tokenizer& tokenizer)
    : tokenizer_(&tokenizer), buckets_(tokenizer.vocabulary().merges.empty() ? 0 : size_t{1} << kBucketBits) {
  require_storable_ids(tokenizer.vocab_size());
}

void Encoder::append(std::string_view text, std::vector<StoredToken>& tokens) {
  if (buckets_.size() == 0) {
    const std::vector<Token> wide = tokenizer_->encode(text);
    tokens.insert(tokens.end(), wide.begin(), wide.end());
    return;
  }
  while (!text.empty()) {
    const PieceBatch batch(text);
    append_batch(text, batch, tokens);
    text.remove_prefix(batch.bounds[batch.count]);
  }
}

// All long pieces have one key, which is never stored.
inline Encoder::Key Encoder::key_of(std::string_view text, size_t start, size_t length) {
  std::array<uint64_t, 2> words{};
  if (start + sizeof(words) <= text.size()) [[likely]] {
    std::memcpy(words.data(), text.data() + start, sizeof(words));
  } else {
    std::memcpy(words.data(), text.data() + start, text.size() - start);
  }
  length = std::min(length, kKeyBytes + 1);
  return {words[0] & kKeyMasks[length][0], (words[1] & kKeyMasks[length][1]) | (length << 56)};
}

inline Encoder::Bucket& Encoder::bucket_of(Key key) {
  return buckets_[((key.low * 0x9E3779B97F4A7C15U) ^ (key.high * 0xBF58476D1CE4E5B9U)) >> (64 - kBucketBits)];
}

void Encoder::append_batch(std::string_view text, const PieceBatch& batch, std::vector<StoredToken>& tokens) {
  // Most buckets are not in the nearer caches. Asking for the whole batch's first overlaps their latencies.
  struct Lookup {
    uint64_t low;
    uint64_t high;
    Bucket* bucket;
  };
  std::array<Lookup, PieceBatch::kCapacity> lookups;
  for (size_t i = 0; i < batch.count; ++i) {
    const Key key = key_of(text, batch.bounds[i], batch.bounds[i + 1] - batch.bounds[i]);
    lookups[i] = {key.low, key.high, &bucket_of(key)};
    __builtin_prefetch(lookups[i].bucket);
  }

  std::array<StoredToken, PieceBatch::kCapacity*(kEntryTokens + 1)> found;
  StoredToken* end = found.data();
  for (size_t i = 0; i < batch.count; ++i) {
    const Key key{lookups[i].low, lookups[i].high};
    const Entry& entry = lookups[i].bucket->first;
    if (entry.key == key) [[likely]] {
      // Copying all of an entry's places, used or not, needs no branch.
      std::memcpy(end, &entry.tokens, sizeof(entry.tokens));
      end += entry.count;
      continue;
    }
    tokens.insert(tokens.end(), found.data(), end);
    end = found.data();
    const std::string_view piece = text.substr(batch.bounds[i], batch.bounds[i + 1] - batch.bounds[i]);
    append_unusual(piece, key, *lookups[i].bucket, tokens);
  }
  tokens.insert(tokens.end(), found.data(), end);
}

void Encoder::append_unusual(std::string_view piece, Key key, Bucket& bucket,
                             std::vector<StoredToken>& tokens) {
  if (bucket.second.key == key) {
    std::swap(bucket.first, bucket.second);
    tokens.insert(tokens.end(), bucket.first.tokens.begin(),
                  bucket.first.tokens.begin() + bucket.first.count);
    return;
  }
  const auto known = piece.size() > kEntryTokens ? long_pieces_.find(piece) : long_pieces_.end();
  if (known != long_pieces_.end()) {
    tokens.insert(tokens.end(), known->second.begin(), known->second.end());
    return;
  }

  merged_.clear();
  tokenizer_->merges().append_tokens(piece, merged_);
  tokens.insert(tokens.end(), merged_.begin(), merged_.end());
  if (piece.size() <= kKeyBytes && merged_.size() <= kEntryTokens) {
    Entry& entry = bucket.first.count == 0 ? bucket.first : bucket.second;
    entry = {.key = key, .count = static_cast<uint16_t>(merged_.size())};
    std::copy(merged_.begin(), merged_.end(), entry.tokens.begin());
  } else if (piece.size() <= kLongestRememberedPiece) {
    if (long_pieces_.size() == kMostLongPieces) long_pieces_.clear();
    long_pieces_.try_emplace(std::string(piece), merged_.begin(), merged_.end());
  }
}

}  // namespace gptsmith
