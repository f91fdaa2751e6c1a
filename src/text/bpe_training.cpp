#include "text/bpe_training.h"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/error.h"
#include "text/merge_table.h"
#include "text/tokenizer.h"

namespace gptsmith {
namespace {

// The distinct pieces, as linked lists of tokens, and where each adjacent pair occurs in them. A merge
// touches only its own occurrences and their neighbours.
class PairIndex {
 public:
  using Pair = uint32_t;  // The left id above the right.

  static Pair pair_of(Token left, Token right) {
    return (static_cast<Pair>(left) << 16) | static_cast<Pair>(right);
  }

  PairIndex(const std::vector<PieceCounts::Counted>& pieces, const MergeTable& bytes) {
    size_t size = 0;
    for (const auto& [piece, count] : pieces) size += piece.size();
    symbols_.reserve(size);
    for (const auto& [piece, count] : pieces) {
      for (size_t i = 0; i < piece.size(); ++i) {
        symbols_.push_back({.count = static_cast<int32_t>(std::min<int64_t>(count, INT32_MAX)),
                            .token = static_cast<uint16_t>(bytes.token_of_byte(piece[i])),
                            .to_previous = static_cast<uint8_t>(i > 0),
                            .to_next = static_cast<uint8_t>(i + 1 < piece.size())});
        if (i > 0) add_pair_at(static_cast<int32_t>(symbols_.size()) - 2);
      }
    }
  }

  // The commonest pair; of equals, the one with the lowest ids.
  std::optional<Pair> take_commonest() {
    for (const Pair pair : new_pairs_)
      if (const int64_t count = count_of(pair)) queue_.emplace(count, ~pair);
    new_pairs_.clear();
    while (!queue_.empty()) {
      const auto [queued_count, inverse] = queue_.top();
      queue_.pop();
      // Counts only fall after they are queued, so a stale one is queued again.
      const int64_t count = count_of(~inverse);
      if (count > 0 && count == queued_count) return ~inverse;
      if (count > 0) queue_.emplace(count, inverse);
    }
    return std::nullopt;
  }

  void merge(Pair pair, Token result) {
    const std::vector<int32_t> places = std::move(pairs_[pair].places);
    for (const int32_t at : places) {
      Symbol& left = symbols_[at];
      if (left.to_next == 0 || pair_at(at) != pair) continue;
      Symbol& right = symbols_[at + left.to_next];
      if (left.to_previous != 0) remove_pair_at(at - left.to_previous);
      if (right.to_next != 0) remove_pair_at(at + left.to_next);
      left.token = static_cast<uint16_t>(result);
      left.to_next = right.to_next == 0 ? 0 : left.to_next + right.to_next;
      right.to_next = 0;
      if (left.to_previous != 0) add_pair_at(at - left.to_previous);
      if (left.to_next != 0) {
        symbols_[at + left.to_next].to_previous = left.to_next;
        add_pair_at(at);
      }
    }
    pairs_.erase(pair);
  }

 private:
  // There is one for each byte. A token stays in that of its first byte.
  struct Symbol {
    int32_t count;  // Of its piece in the text.
    uint16_t token;
    uint8_t to_previous;  // How far its neighbours in the piece are, or 0 for none.
    uint8_t to_next;
  };
  static_assert(kLongestCountedPiece - 1 <= UINT8_MAX);

  struct Occurrences {
    int64_t count = 0;
    std::vector<int32_t> places;  // Of left symbols, ascending. Some may since have changed.
  };

  Pair pair_at(int32_t at) const {
    return pair_of(symbols_[at].token, symbols_[at + symbols_[at].to_next].token);
  }

  int64_t count_of(Pair pair) const {
    const auto found = pairs_.find(pair);
    return found == pairs_.end() ? 0 : found->second.count;
  }

  void remove_pair_at(int32_t at) {
    const auto found = pairs_.find(pair_at(at));
    found->second.count -= symbols_[at].count;
    if (found->second.count == 0) pairs_.erase(found);
  }

  void add_pair_at(int32_t at) {
    Occurrences& occurrences = pairs_[pair_at(at)];
    if (occurrences.places.empty()) new_pairs_.push_back(pair_at(at));
    occurrences.count += symbols_[at].count;
    occurrences.places.push_back(at);
  }

  std::vector<Symbol> symbols_;
  std::unordered_map<Pair, Occurrences> pairs_;
  std::vector<Pair> new_pairs_;
  std::priority_queue<std::pair<int64_t, Pair>> queue_;
};

}  // namespace

Vocabulary BpeTrainer::train(int64_t vocab_size) && {
  if (vocab_size > kLargestNarrowVocabulary)
    throw InputError("a learnt vocabulary has at most {} tokens", kLargestNarrowVocabulary);
  Vocabulary vocabulary = byte_vocabulary();
  PairIndex index(std::move(counts_).take(), MergeTable(vocabulary));

  std::unordered_set<std::string> known;
  while (std::ssize(vocabulary.tokens) + 1 < vocab_size) {
    const std::optional<PairIndex::Pair> pair = index.take_commonest();
    if (!pair) break;
    const auto left = static_cast<Token>(*pair >> 16);
    const auto right = static_cast<Token>(*pair & 0xFFFF);
    // The files name a token by its bytes, so no two may have the same.
    if (known.insert(std::string(vocabulary.tokens[left]).append(vocabulary.tokens[right])).second)
      index.merge(*pair, vocabulary.add_merge(left, right));
  }
  vocabulary.add_end_of_text();
  return vocabulary;
}

}  // namespace gptsmith
