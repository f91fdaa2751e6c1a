// Byte-pair encoding of one piece of text.
#pragma once

#include <array>
#include <limits>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace gptsmith {

class MergeTable {
 public:
  explicit MergeTable(const Vocabulary& vocabulary);

  // Starts from the piece's bytes, and merges the adjacent pair of lowest rank, leftmost first, until no pair
  // is in the table. Takes O(n log n) time for n bytes.
  void append_tokens(std::string_view piece, std::vector<Token>& tokens) const;

  Token token_of_byte(char byte) const { return byte_tokens_[static_cast<uint8_t>(byte)]; }

 private:
  using Rank = int32_t;
  static constexpr Rank kNoMerge = std::numeric_limits<Rank>::max();
  static constexpr size_t kShortPiece = 48;

  struct Slot {
    Token left = -1;
    Token right = -1;
    Rank rank = kNoMerge;
  };

  size_t slot_of(Token left, Token right) const;
  Rank rank_of(Token left, Token right) const { return slots_[slot_of(left, right)].rank; }
  void merge_by_scanning(std::string_view piece, std::vector<Token>& tokens) const;
  void merge_by_heap(std::string_view piece, std::vector<Token>& tokens) const;

  std::array<Token, 256> byte_tokens_{};
  std::vector<Rank> byte_pair_ranks_ = std::vector<Rank>(1 << 16);  // The first round needs no hashing.
  std::vector<Slot> slots_;     // Open addressing; the size is a power of two.
  std::vector<Token> results_;  // By rank.
};

}  // namespace gptsmith
