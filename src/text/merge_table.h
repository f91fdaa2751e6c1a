// Byte-pair encoding of one piece of text.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/lookup_table.h"
#include "text/vocabulary.h"

namespace gptsmith {

class MergeTable {
 public:
  // The vocabulary's tokens must outlive this.
  explicit MergeTable(const Vocabulary& vocabulary);

  // Starts from the piece's bytes, and merges the adjacent pair of lowest rank, leftmost first, until no pair
  // is in the table. Takes O(n log n) time for n bytes. Bytes that have no token are left out first.
  void append_tokens(std::string_view piece, std::vector<Token>& tokens) const;

  static constexpr size_t kLargestGroup = 32;

  // The same for up to kLargestGroup pieces, and faster, since their waits for memory overlap. The tokens of
  // pieces[i] end at ends[i].
  void append_tokens(std::span<const std::string_view> pieces, std::vector<Token>& tokens,
                     std::span<size_t> ends) const;

  Token token_of_byte(char byte) const { return byte_tokens_[static_cast<uint8_t>(byte)]; }
  bool has_token_for(char byte) const { return !is_missing_[static_cast<uint8_t>(byte)]; }
  bool has_all_bytes() const { return has_all_bytes_; }

 private:
  using Rank = int32_t;
  static constexpr int kRankBits = 24;
  static constexpr Rank kNoMerge = (1 << kRankBits) - 1;

  template <size_t kLongest>
  class ShortPiece;

  size_t first_slot(uint64_t pair) const;
  Rank rank_from(size_t slot, uint64_t pair) const;
  Rank rank_of(Token left, Token right) const;
  Rank rank_of_bytes(char left, char right) const;
  bool needs_no_care(std::string_view piece) const;
  void merge(std::string_view piece, std::vector<Token>& tokens) const;
  void merge_by_heap(std::string_view piece, std::vector<Token>& tokens) const;

  std::array<Token, 256> byte_tokens_{};
  std::array<bool, 256> is_missing_{};
  bool has_all_bytes_ = true;
  std::unordered_map<std::string_view, Token> whole_pieces_;  // If the vocabulary prefers them.
  std::vector<Rank> byte_pair_ranks_;                         // The first round needs no hashing.
  // Open addressing: a pair above its rank + 1, or 0. After the slots that hashes reach comes an empty one.
  LookupTable<uint64_t> slots_;
  // Most pairs that are asked for do not merge. One bit for each hash, which fits in a near cache, says so.
  std::vector<uint64_t> may_merge_;
  std::vector<Token> results_;  // By rank.
};

}  // namespace gptsmith
