#pragma once

#include <algorithm>
#include <bit>

#include "core/random.h"

namespace gptsmith {

// A random order of 0 to size - 1 that is never stored: any element is computed on its own.
// Stored runs depend on these exact values: never change them.
class Permutation {
 public:
  Permutation(int64_t size, RandomStream random)
      : size_(size),
        half_bits_(std::max<int>(3, (std::bit_width(static_cast<uint64_t>(size)) + 1) / 2)),
        random_(random) {}

  // A Feistel network permutes all numbers of 2 x half_bits_ bits. Repeating it until the result is in range
  // permutes just those in range.
  int64_t operator[](int64_t index) const {
    const int64_t mask = (int64_t{1} << half_bits_) - 1;
    do {
      for (int round = 0; round < kRounds; ++round) {
        const int64_t low = index & mask;
        const auto noise = static_cast<int64_t>(random_.bits(low * kRounds + round) & mask);
        index = (low << half_bits_) | ((index >> half_bits_) ^ noise);
      }
    } while (index >= size_);
    return index;
  }

 private:
  static constexpr int kRounds = 8;

  int64_t size_;
  int half_bits_;
  RandomStream random_;
};

}  // namespace gptsmith
