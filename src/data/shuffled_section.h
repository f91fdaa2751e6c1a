// A stretch of a token stream with its documents in random order.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/random.h"
#include "data/token_stream.h"

namespace gptsmith {

// Stored runs depend on this order: never change it.
class ShuffledSection {
 public:
  struct Extent {
    int64_t first = 0;
    int64_t tokens = 0;  // Below 2^32.
  };

  // Reads the whole stretch to find the documents, which checks its ids and brings it into the file cache.
  // A document starts at each `end_of_text`.
  ShuffledSection(const TokenStream& stream, Extent extent, std::optional<Token> end_of_text,
                  RandomStream random);

  // Fills `out` from `position` of the new order. That order is a ring, entered at a random token, so that
  // even a single long document is cut at other places in each epoch.
  void read(int64_t position, std::span<Token> out) const;

 private:
  const TokenStream* stream_;
  Extent extent_;
  int64_t rotation_;
  // For each document in the new order: where it starts there (then the end), and where it starts as stored.
  std::vector<uint32_t> starts_;
  std::vector<uint32_t> stored_starts_;
};

}  // namespace gptsmith
