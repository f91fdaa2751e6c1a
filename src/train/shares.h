// Which rank looks after which parameters (ZeRO stage 1). Every group of the parameter table is cut into one
// piece a rank, at multiples of kSummaryBlock. A rank's pieces, end to end, are its share: it alone holds
// their summed gradients and their optimizer state. A single rank's share is the whole flat buffer.
#pragma once

#include <algorithm>
#include <vector>

#include "model/parameters.h"
#include "ops/operations.h"

namespace gptsmith {

struct Piece {
  int64_t begin = 0;   // In the flat buffer.
  int64_t length = 0;  // It may be 0.

  int64_t end() const { return begin + length; }
  Tensor in(const Tensor& flat) const { return flat.slice(begin, length); }
  // What lies before a place in the flat buffer, and what lies from there on.
  Piece before(int64_t place) const { return {begin, std::clamp<int64_t>(place - begin, 0, length)}; }
  Piece from(int64_t place) const { return {before(place).end(), length - before(place).length}; }
};

// Earlier ranks take the remainder, so no rank's share is larger than rank 0's.
inline Piece piece_of(const ParameterGroup& group, int64_t rank, int64_t ranks) {
  const int64_t blocks = (group.end - group.begin) / kSummaryBlock;
  const auto boundary = [&](int64_t r) {
    return (r * (blocks / ranks) + std::min(r, blocks % ranks)) * kSummaryBlock;
  };
  return {group.begin + boundary(rank), boundary(rank + 1) - boundary(rank)};
}

struct OwnedPiece : Piece {
  int64_t offset = 0;  // In the share.

  Tensor in_share(const Tensor& share) const { return share.slice(offset, length); }
  OwnedPiece part(const Piece& inner) const { return {inner, offset + inner.begin - begin}; }
};

struct ParameterShare {
  ParameterShare(const ParameterTable& table, int rank, int ranks) {
    for (const ParameterGroup& group : table.groups()) {
      pieces.push_back({piece_of(group, rank, ranks), size});
      size += pieces.back().length;
    }
  }

  std::vector<OwnedPiece> pieces;  // One a group.
  int64_t size = 0;
};

}  // namespace gptsmith
