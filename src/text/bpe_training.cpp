#include "text/bpe_training.h"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "text/pieces.h"

namespace gptsmith {
namespace {

constexpr size_t kLongestTrainedPiece = 256;
constexpr int64_t kMostPieceWeight = 200 * kMiB;

int64_t weight_of(std::string_view piece) { return 80 + 32 * std::ssize(piece); }

// The distinct pieces, as linked lists of tokens, and where each adjacent pair occurs in them. A merge
// touches only its own occurrences and their neighbours.
class PairIndex {
 public:
  using Pair = uint32_t;  // The left id above the right.

  static Pair pair_of(Token left, Token right) {
    return (static_cast<Pair>(left) << 16) | static_cast<Pair>(right);
  }

  void add_piece(std::string_view piece, int64_t count, const MergeTable& bytes) {
    const auto first = static_cast<int32_t>(symbols_.size());
    const auto last = first + static_cast<int32_t>(piece.size()) - 1;
    const auto weight = static_cast<int32_t>(std::min<int64_t>(count, INT32_MAX));
    for (int32_t at = first; at <= last; ++at) {
      symbols_.push_back({bytes.token_of_byte(piece[at - first]), at > first ? at - 1 : kNone,
                          at < last ? at + 1 : kNone, weight});
      if (at > first) add_pair_at(at - 1);
    }
  }

  // The commonest pair; of equals, the one with the lowest ids.
  std::optional<Pair> take_commonest() {
    for (const Pair pair : new_pairs_) queue_.emplace(pairs_[pair].count, ~pair);
    new_pairs_.clear();
    while (!queue_.empty()) {
      const auto [queued_count, inverse] = queue_.top();
      queue_.pop();
      // Counts only fall after they are queued, so a stale one is queued again.
      const int64_t count = pairs_[~inverse].count;
      if (count > 0 && count == queued_count) return ~inverse;
      if (count > 0) queue_.emplace(count, inverse);
    }
    return std::nullopt;
  }

  void merge(Pair pair, Token result) {
    const std::vector<int32_t> places = std::move(pairs_[pair].places);
    for (const int32_t at : places) {
      Symbol& left = symbols_[at];
      if (left.next == kNone || pair_at(at) != pair) continue;
      Symbol& right = symbols_[left.next];
      if (left.previous != kNone) pairs_[pair_at(left.previous)].count -= left.count;
      if (right.next != kNone) pairs_[pair_at(left.next)].count -= left.count;
      left.token = result;
      left.next = std::exchange(right.next, kNone);
      if (left.previous != kNone) add_pair_at(left.previous);
      if (left.next != kNone) {
        symbols_[left.next].previous = at;
        add_pair_at(at);
      }
    }
  }

 private:
  static constexpr int32_t kNone = -1;

  struct Symbol {
    Token token;
    int32_t previous;
    int32_t next;
    int32_t count;  // Of its piece in the text.
  };

  struct Occurrences {
    int64_t count = 0;
    std::vector<int32_t> places;  // Of left symbols, ascending. Some may since have changed.
  };

  Pair pair_at(int32_t at) const { return pair_of(symbols_[at].token, symbols_[symbols_[at].next].token); }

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

void BpeTrainer::add(std::string_view text) {
  for_each_piece(text, [&](std::string_view piece) {
    if (piece.size() == 1) return;
    piece = piece.substr(0, kLongestTrainedPiece);
    if (const auto known = counts_.find(piece); known != counts_.end()) {
      ++known->second;
      return;
    }
    counts_.emplace(piece, 1);
    weight_ += weight_of(piece);
    if (weight_ > kMostPieceWeight) forget_rare_pieces();
  });
}

void BpeTrainer::forget_rare_pieces() {
  for (int64_t rare = 1; weight_ > kMostPieceWeight * 3 / 4; rare *= 2) {
    std::erase_if(counts_, [&](const auto& entry) {
      if (entry.second <= rare) weight_ -= weight_of(entry.first);
      return entry.second <= rare;
    });
  }
}

Vocabulary BpeTrainer::train(int64_t vocab_size) && {
  require_storable_ids(vocab_size);
  Vocabulary vocabulary = byte_vocabulary();
  const MergeTable bytes(vocabulary);
  PairIndex index;
  for (const auto& [piece, count] : std::exchange(counts_, {})) index.add_piece(piece, count, bytes);

  std::unordered_set<std::string> known;
  while (std::ssize(vocabulary.tokens) + 1 < vocab_size) {
    const std::optional<PairIndex::Pair> pair = index.take_commonest();
    if (!pair) break;
    const auto left = static_cast<Token>(*pair >> 16);
    const auto right = static_cast<Token>(*pair & 0xFFFF);
    // The files name a token by its bytes, so no two may have the same.
    if (known.insert(vocabulary.tokens[left] + vocabulary.tokens[right]).second)
      index.merge(*pair, vocabulary.add_merge(left, right));
  }
  vocabulary.add_end_of_text();
  return vocabulary;
}

}  // namespace gptsmith
