#include "text/merge_table.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <queue>
#include <utility>

namespace gptsmith {

namespace {

constexpr int kIdBits = 20;
constexpr int kRankBits = 64 - 2 * kIdBits;
constexpr int kFilterBits = 19;
static_assert(kLargestVocabulary <= 1 << kIdBits);

uint64_t pair_key(Token left, Token right) {
  return (static_cast<uint64_t>(left) << kIdBits) | static_cast<uint64_t>(right);
}
uint64_t pair_hash(uint64_t pair) { return pair * 0x9E3779B97F4A7C15U; }
size_t filter_bit(uint64_t pair) { return pair_hash(pair) >> (64 - kFilterBits); }

}  // namespace

MergeTable::MergeTable(const Vocabulary& vocabulary)
    : byte_pair_ranks_(1 << 16),
      slots_(std::bit_ceil(2 * vocabulary.merges.size() + 2)),
      may_merge_((1 << kFilterBits) / 64) {
  for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
    const std::string& bytes = vocabulary.tokens[token];
    if (bytes.size() == 1 && !vocabulary.is_special(token))
      byte_tokens_[static_cast<uint8_t>(bytes[0])] = token;
  }
  for (const Merge& merge : vocabulary.merges) {
    const uint64_t pair = pair_key(merge.left, merge.right);
    results_.push_back(merge.result);
    slots_[slot_of(pair)] = (pair << kRankBits) | results_.size();
    may_merge_[filter_bit(pair) / 64] |= uint64_t{1} << (filter_bit(pair) % 64);
  }
  for (size_t pair = 0; pair < byte_pair_ranks_.size(); ++pair)
    byte_pair_ranks_[pair] = rank_of(byte_tokens_[pair >> 8], byte_tokens_[pair & 0xFF]);
}

inline size_t MergeTable::slot_of(uint64_t pair) const {
  for (size_t index = pair_hash(pair) >> 40;; ++index) {
    index &= slots_.size() - 1;
    if (slots_[index] >> kRankBits == pair || slots_[index] == 0) return index;
  }
}

inline MergeTable::Rank MergeTable::rank_of(Token left, Token right) const {
  const uint64_t pair = pair_key(left, right);
  if (((may_merge_[filter_bit(pair) / 64] >> (filter_bit(pair) % 64)) & 1) == 0) return kNoMerge;
  const uint64_t slot = slots_[slot_of(pair)];
  if (slot == 0) return kNoMerge;
  const Rank rank = static_cast<Rank>(slot & ((1 << kRankBits) - 1)) - 1;
  __builtin_prefetch(&results_[rank]);
  return rank;
}

void MergeTable::append_tokens(std::string_view piece, std::vector<Token>& tokens) const {
  if (piece.empty()) return;
  if (piece.size() <= kShortPiece) {
    merge_by_scanning(piece, tokens);
  } else {
    merge_by_heap(piece, tokens);
  }
}

void MergeTable::merge_by_scanning(std::string_view piece, std::vector<Token>& tokens) const {
  std::array<Token, kShortPiece> parts;
  std::array<Rank, kShortPiece> ranks;  // Of each part with the next.
  size_t count = piece.size();
  for (size_t i = 0; i < count; ++i) {
    const auto byte = static_cast<uint8_t>(piece[i]);
    parts[i] = byte_tokens_[byte];
    ranks[i] = i + 1 < count ? byte_pair_ranks_[(byte << 8) | static_cast<uint8_t>(piece[i + 1])] : kNoMerge;
  }
  while (true) {
    // With the place in the low bits, a plain minimum finds the leftmost best pair without a branch.
    int64_t lowest = INT64_MAX;
    for (size_t i = 0; i < count; ++i)
      lowest = std::min(lowest, (int64_t{ranks[i]} << 8) | static_cast<int64_t>(i));
    const size_t best = lowest & 0xFF;
    if (ranks[best] == kNoMerge) break;

    parts[best] = results_[ranks[best]];
    --count;
    for (size_t i = best + 1; i < count; ++i) {
      parts[i] = parts[i + 1];
      ranks[i] = ranks[i + 1];
    }
    ranks[best] = best + 1 < count ? rank_of(parts[best], parts[best + 1]) : kNoMerge;
    if (best > 0) ranks[best - 1] = rank_of(parts[best - 1], parts[best]);
  }
  tokens.insert(tokens.end(), parts.begin(), parts.begin() + count);
}

void MergeTable::merge_by_heap(std::string_view piece, std::vector<Token>& tokens) const {
  struct Part {
    Token token;
    Rank rank;  // With the next part.
    int32_t previous;
    int32_t next;
  };
  const auto end = static_cast<int32_t>(piece.size());
  std::vector<Part> parts(end);
  for (int32_t i = 0; i < end; ++i) parts[i] = {token_of_byte(piece[i]), kNoMerge, i - 1, i + 1};

  // A candidate is a rank above a place. One whose pair has since changed is passed over.
  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> candidates;
  const auto rank_pair_at = [&](int32_t i) {
    Part& part = parts[i];
    part.rank = part.next < end ? rank_of(part.token, parts[part.next].token) : kNoMerge;
    if (part.rank != kNoMerge) candidates.push((int64_t{part.rank} << 32) | i);
  };
  for (int32_t i = 0; i < end; ++i) rank_pair_at(i);

  while (!candidates.empty()) {
    const auto rank = static_cast<Rank>(candidates.top() >> 32);
    const auto i = static_cast<int32_t>(candidates.top());
    candidates.pop();
    Part& part = parts[i];
    if (part.rank != rank) continue;
    part.token = results_[rank];
    parts[part.next].rank = kNoMerge;
    part.next = parts[part.next].next;
    if (part.next < end) parts[part.next].previous = i;
    rank_pair_at(i);
    if (part.previous >= 0) rank_pair_at(part.previous);
  }
  for (int32_t i = 0; i < end; i = parts[i].next) tokens.push_back(parts[i].token);
}

}  // namespace gptsmith
