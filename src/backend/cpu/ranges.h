// Cutting work into pieces.
#pragma once

#include <algorithm>

#include "core/integers.h"

namespace gptsmith::cpu {

struct Range {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
};

// A range in the fewest pieces of at most `limit`, as equal as multiples of `granule` can be.
class Cut {
 public:
  Cut(Range whole, int64_t limit, int64_t granule)
      : whole_(whole),
        granule_(granule),
        granules_(divide_up(whole.count, granule)),
        pieces_(divide_up(granules_, std::max<int64_t>(limit / granule, 1))) {}

  int64_t pieces() const { return pieces_; }
  Range operator[](int64_t piece) const {
    return {whole_.first + start(piece), start(piece + 1) - start(piece)};
  }

 private:
  int64_t start(int64_t piece) const {
    return std::min(whole_.count, granules_ * piece / pieces_ * granule_);
  }

  Range whole_;
  int64_t granule_;
  int64_t granules_;
  int64_t pieces_;
};

}  // namespace gptsmith::cpu
