#include "text/merge_table.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <optional>
#include <queue>
#include <utility>

namespace gptsmith {

namespace {

constexpr int kIdBits = 20;
constexpr int kFilterBits = 19;
constexpr size_t kUsualPiece = 16;
constexpr size_t kLongestScannedPiece = 60;
constexpr Token kNoToken = (1 << kIdBits) - 1;
static_assert(kLargestVocabulary <= kNoToken);

uint64_t pair_key(Token left, Token right) {
  return (static_cast<uint64_t>(left) << kIdBits) | static_cast<uint64_t>(right);
}
uint64_t pair_hash(uint64_t pair) { return pair * 0x9E3779B97F4A7C15U; }
size_t home_slot(uint64_t pair) { return pair_hash(pair) >> 39; }
size_t filter_bit(uint64_t pair) { return pair_hash(pair) >> (64 - kFilterBits); }

// Gives pairs of a long piece by rank, and then by place. One heap of millions would miss the cache at every
// level, so the pairs of later ranks wait in lists, and enter the heap when their rank comes.
class PairQueue {
 public:
  struct Pair {
    int32_t rank;
    int32_t place;
  };

  // Ranks are below `ranks`. Visiting all the lists pays only if the piece is long beside their number.
  PairQueue(size_t ranks, size_t piece_length)
      : later_(piece_length >= ranks / 8 ? ranks : 0), next_rank_(later_.empty() ? ranks : 0) {}

  void push(Pair pair) {
    if (std::cmp_less(pair.rank, next_rank_)) {
      due_.push((int64_t{pair.rank} << 32) | pair.place);
    } else {
      later_[pair.rank].push_back(pair.place);
    }
  }

  // Drops the pairs that fail `is_current`.
  template <typename IsCurrent>
  std::optional<Pair> pop(const IsCurrent& is_current) {
    while (!due_.empty() || next_rank_ < later_.size()) {
      if (due_.empty()) {
        const auto rank = static_cast<int32_t>(next_rank_++);
        for (const int32_t place : std::exchange(later_[rank], {}))
          if (is_current({rank, place})) push({rank, place});
        continue;
      }
      const Pair pair{static_cast<int32_t>(due_.top() >> 32), static_cast<int32_t>(due_.top())};
      due_.pop();
      if (is_current(pair)) return pair;
    }
    return std::nullopt;
  }

 private:
  std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> due_;  // A rank above a place.
  std::vector<std::vector<int32_t>> later_;                                 // Places, by rank.
  size_t next_rank_;                                                        // The first that is not due.
};

}  // namespace

MergeTable::MergeTable(const Vocabulary& vocabulary)
    : byte_pair_ranks_(1 << 16, kNoMerge),
      slots_(std::bit_ceil(2 * vocabulary.merges.size() + 2) + 1),
      may_merge_((1 << kFilterBits) / 64) {
  static_assert(2 * kIdBits + kRankBits == 64);
  std::vector<int16_t> byte_of_token(vocabulary.tokens.size(), -1);
  is_missing_.fill(vocabulary.kind == Vocabulary::Kind::byte_pairs);
  if (vocabulary.prefers_whole_pieces) whole_pieces_.reserve(vocabulary.tokens.size());
  for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
    const std::string_view bytes = vocabulary.tokens[token];
    if ((bytes.size() > 1 && !vocabulary.prefers_whole_pieces) || vocabulary.is_special(token)) continue;
    if (bytes.size() > 1) {
      whole_pieces_.emplace(bytes, token);
      continue;
    }
    const auto byte = static_cast<uint8_t>(bytes[0]);
    byte_tokens_[byte] = token;
    byte_of_token[token] = byte;
    is_missing_[byte] = false;
  }
  has_all_bytes_ = std::ranges::count(is_missing_, true) == 0;

  results_.reserve(vocabulary.merges.size());
  const size_t last_slot = slots_.size() - 2;
  for (const Merge& merge : vocabulary.merges) {
    const auto rank = static_cast<Rank>(results_.size());
    results_.push_back(merge.result);
    const uint64_t pair = pair_key(merge.left, merge.right);
    size_t index = home_slot(pair) & last_slot;
    while (slots_[index] != 0 && slots_[index] >> kRankBits != pair) index = (index + 1) & last_slot;
    slots_[index] = (pair << kRankBits) | (rank + 1);
    may_merge_[filter_bit(pair) / 64] |= uint64_t{1} << (filter_bit(pair) % 64);
    if ((byte_of_token[merge.left] | byte_of_token[merge.right]) >= 0)
      byte_pair_ranks_[(byte_of_token[merge.left] << 8) | byte_of_token[merge.right]] = rank;
  }
}

// Whether a pair merges cannot be predicted, so no branch asks: the filter sends a pair that does not to the
// empty slot, whose rank comes out as kNoMerge.
inline size_t MergeTable::first_slot(uint64_t pair) const {
  const uint64_t is_filtered = ((may_merge_[filter_bit(pair) / 64] >> (filter_bit(pair) % 64)) & 1) - 1;
  return ((home_slot(pair) | is_filtered) & (slots_.size() - 2)) - is_filtered;
}

inline MergeTable::Rank MergeTable::rank_from(size_t slot, uint64_t pair) const {
  while (std::min(slots_[slot], (slots_[slot] >> kRankBits) ^ pair) != 0)
    slot = (slot + 1) & (slots_.size() - 2);
  return static_cast<Rank>((slots_[slot] - 1) & kNoMerge);
}

inline MergeTable::Rank MergeTable::rank_of(Token left, Token right) const {
  return rank_from(first_slot(pair_key(left, right)), pair_key(left, right));
}

inline MergeTable::Rank MergeTable::rank_of_bytes(char left, char right) const {
  return byte_pair_ranks_[(static_cast<uint8_t>(left) << 8) | static_cast<uint8_t>(right)];
}

// A piece of 1 to kLongest bytes while it is merged. A merge is three calls, each of which asks for the
// memory that the next one reads, so that work on other pieces can go between them.
template <size_t kLongest>
class MergeTable::ShortPiece {
 public:
  void start(const MergeTable& table, std::string_view piece) {
    length_ = piece.size();
    places_ = (uint64_t{4} << length_) - 1;
    pairs_.fill(kNoPair);
    tokens_[0] = tokens_[length_ + 1] = kNoToken;
    tokens_[1] = table.token_of_byte(piece[0]);
    for (size_t at = 1; at < piece.size(); ++at) {
      tokens_[at + 1] = table.token_of_byte(piece[at]);
      set_rank(at, table.rank_of_bytes(piece[at - 1], piece[at]));
    }
  }

  // Returns whether any pair merges. Looking at all places is a few vector instructions, with no branch.
  bool choose_pair(const MergeTable& table) {
    using Four = int32_t __attribute__((vector_size(16)));
    Four least = Four{} + kNoPair;
#pragma GCC unroll 16
    for (size_t at = 1; at <= kLongest; at += 4) {
      Four four;
      std::memcpy(&four, &pairs_[at], sizeof(four));
      least = four < least ? four : least;
    }
    best_ = std::min(std::min(least[0], least[1]), std::min(least[2], least[3]));
    const bool merges = best_ < kNoPair;
    __builtin_prefetch(table.results_.data() + (best_ >> kPlaceBits) * static_cast<int64_t>(merges));
    return merges;
  }

  [[gnu::always_inline]] void join_pair(const MergeTable& table) {
    const size_t at = best_ & ((1 << kPlaceBits) - 1);
    const size_t absorbed = place_after(at);
    places_ ^= uint64_t{1} << absorbed;
    pairs_[absorbed] = kNoPair;
    tokens_[at] = table.results_[best_ >> kPlaceBits];
    const auto changed = [&](size_t left, size_t right) {
      const uint64_t pair = pair_key(tokens_[left], tokens_[right]);
      const size_t slot = table.first_slot(pair);
      __builtin_prefetch(&table.slots_[slot]);
      return Changed{.at = left, .pair = pair, .slot = slot};
    };
    changed_[0] = changed(std::bit_width((places_ & ((uint64_t{1} << at) - 1)) | 1) - 1, at);
    changed_[1] = changed(at, place_after(at));
  }

  void rank_new_pairs(const MergeTable& table) {
#pragma GCC unroll 2
    for (const Changed& changed : changed_) set_rank(changed.at, table.rank_from(changed.slot, changed.pair));
  }

  void append_to(std::vector<Token>& tokens) const {
    for (size_t at = 1; at <= length_; at = place_after(at)) tokens.push_back(tokens_[at]);
  }

  static void merge(const MergeTable& table, std::string_view piece, std::vector<Token>& tokens) {
    ShortPiece merging;
    merging.start(table, piece);
    while (merging.choose_pair(table)) {
      merging.join_pair(table);
      merging.rank_new_pairs(table);
    }
    merging.append_to(tokens);
  }

 private:
  static constexpr int kPlaceBits = 6;
  static constexpr int32_t kNoPair = kNoMerge << kPlaceBits;
  static_assert(kLongest % 4 == 0 && kLongest + 2 < 1 << kPlaceBits);

  struct Changed {
    size_t at;
    uint64_t pair;
    size_t slot;
  };

  size_t place_after(size_t at) const { return at + 1 + __builtin_ctzll(places_ >> (at + 1)); }
  void set_rank(size_t at, Rank rank) { pairs_[at] = (rank << kPlaceBits) | static_cast<int32_t>(at); }

  // The bytes are at places 1 onward, between two that merge with nothing. A token stays at its first byte's.
  std::array<Token, kLongest + 2> tokens_;
  // Each token's pair with the next, as a rank above the place. So the least is the leftmost best pair.
  std::array<int32_t, kLongest + 1> pairs_;
  int32_t best_;
  uint64_t places_;  // A bit for each that holds a token.
  size_t length_;
  std::array<Changed, 2> changed_;
};

// Whether merging its bytes as they stand gives the piece's tokens.
inline bool MergeTable::needs_no_care(std::string_view piece) const {
  return (has_all_bytes_ || std::ranges::all_of(piece, [&](char byte) { return has_token_for(byte); })) &&
         (whole_pieces_.empty() || !whole_pieces_.contains(piece));
}

void MergeTable::append_tokens(std::string_view piece, std::vector<Token>& tokens) const {
  if (needs_no_care(piece)) return merge(piece, tokens);
  if (const auto whole = whole_pieces_.find(piece); whole != whole_pieces_.end())
    return tokens.push_back(whole->second);
  std::string known(piece);
  std::erase_if(known, [&](char byte) { return !has_token_for(byte); });
  merge(known, tokens);
}

void MergeTable::merge(std::string_view piece, std::vector<Token>& tokens) const {
  if (piece.empty()) return;
  if (piece.size() <= kUsualPiece) {
    ShortPiece<kUsualPiece>::merge(*this, piece, tokens);
  } else if (piece.size() <= kLongestScannedPiece) {
    ShortPiece<kLongestScannedPiece>::merge(*this, piece, tokens);
  } else {
    merge_by_heap(piece, tokens);
  }
}

void MergeTable::append_tokens(std::span<const std::string_view> pieces, std::vector<Token>& tokens,
                               std::span<size_t> ends) const {
  using Merging = ShortPiece<kUsualPiece>;
  std::array<bool, kLargestGroup> is_usual;
  std::array<Merging, kLargestGroup> group;
  std::array<Merging*, kLargestGroup> unfinished;
  size_t count = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    is_usual[i] = !pieces[i].empty() && pieces[i].size() <= kUsualPiece && needs_no_care(pieces[i]);
    if (!is_usual[i]) continue;
    group[i].start(*this, pieces[i]);
    unfinished[count++] = &group[i];
  }
  while (count > 0) {
    for (Merging* piece : std::span(unfinished.data(), std::exchange(count, 0))) {
      unfinished[count] = piece;
      count += static_cast<size_t>(piece->choose_pair(*this));
    }
    for (Merging* piece : std::span(unfinished.data(), count)) piece->join_pair(*this);
    for (Merging* piece : std::span(unfinished.data(), count)) piece->rank_new_pairs(*this);
  }
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (is_usual[i]) {
      group[i].append_to(tokens);
    } else {
      append_tokens(pieces[i], tokens);
    }
    ends[i] = tokens.size();
  }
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

  PairQueue candidates(results_.size(), piece.size());
  const auto rank_pair_at = [&](int32_t i) {
    Part& part = parts[i];
    part.rank = part.next < end ? rank_of(part.token, parts[part.next].token) : kNoMerge;
    if (part.rank != kNoMerge) candidates.push({part.rank, i});
  };
  for (int32_t i = 0; i < end; ++i) rank_pair_at(i);

  const auto is_current = [&](PairQueue::Pair pair) { return parts[pair.place].rank == pair.rank; };
  while (const std::optional<PairQueue::Pair> pair = candidates.pop(is_current)) {
    const auto [rank, i] = *pair;
    Part& part = parts[i];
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
