// Learning a byte-level BPE vocabulary from text.
#pragma once

#include <string_view>

#include "text/encoder.h"
#include "text/vocabulary.h"

namespace gptsmith {

// The 256 bytes and the end of text.
constexpr int64_t kSmallestBpeVocabulary = 257;

class BpeTrainer {
 public:
  // Counts the pieces of `text`. To bound the memory, the rarest are forgotten when there are very many.
  void add(std::string_view text);

  // Merges the commonest adjacent pair, again and again, until there are `vocab_size` tokens or no pairs.
  Vocabulary train(int64_t vocab_size) &&;

 private:
  void forget_rare_pieces();

  StringMap<int64_t> counts_;
  int64_t weight_ = 0;  // Of the keys of counts_, as an estimate of the memory that training needs.
};

}  // namespace gptsmith
