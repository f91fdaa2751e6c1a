// Pairs of preferences: a prompt with a chosen reply, and the same prompt with a rejected one.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "data/dataset.h"
#include "data/token_stream.h"

namespace gptsmith {

struct PromptAndReply {
  std::vector<Token> tokens;
  int64_t reply_start = 0;  // At least 1. Every token from here on is scored.
};

using Pair = std::array<PromptAndReply, 2>;  // The chosen one first.

// Whether some of both replies lies within a text's first `context` tokens.
inline bool fits_context(const Pair& pair, int64_t context) {
  return std::ranges::all_of(pair, [&](const PromptAndReply& one) {
    return one.reply_start < std::min<int64_t>(context, std::ssize(one.tokens));
  });
}

// Those of one split that fit, in file order. A text keeps its first `context` tokens.
class Pairs {
 public:
  Pairs(const Dataset& dataset, Split split, int64_t context);

  int64_t size() const { return std::ssize(pairs_); }
  int64_t tokens_in(int64_t index) const { return pairs_[index][0].length + pairs_[index][1].length; }
  Pair read(int64_t index) const;

  int64_t cut() const { return cut_; }
  int64_t dropped() const { return dropped_; }  // Their prompt fills the context.

 private:
  struct Extent {
    int64_t first = 0;
    int64_t length = 0;
    int64_t reply_start = 0;
  };

  TokenStream tokens_;
  std::vector<std::array<Extent, 2>> pairs_;
  int64_t cut_ = 0;
  int64_t dropped_ = 0;
};

}  // namespace gptsmith
