// Counter-based random numbers. A draw is a pure function of (seed, purpose, labels, index), so there is no
// generator state to save, and draws may be made in any order, on any thread or device.
// Stored runs depend on these exact values: never change them.
#pragma once

#include <span>

#include "core/integers.h"

namespace gptsmith {

enum class Purpose : uint8_t { weights, data_order, sampling, dropout, rounding, benchmark, softmax };

class RandomStream {
 public:
  constexpr RandomStream() = default;
  constexpr RandomStream(uint64_t seed, Purpose purpose)
      : key_(mix(mix(seed + kGolden) + static_cast<uint64_t>(purpose))) {}

  // An independent stream for one step, layer, epoch or sample.
  constexpr RandomStream fork(int64_t label) const { return RandomStream(mix(~bits(label))); }

  // Output number `index` of SplitMix64 (Steele, Lea and Flood, 2014) started from this stream's key.
  constexpr uint64_t bits(int64_t index) const {
    return mix(key_ + (static_cast<uint64_t>(index) + 1) * kGolden);
  }

  // Four 16-bit draws share one call of bits(), the lowest quarter first.
  constexpr uint16_t bits16(int64_t index) const {
    return static_cast<uint16_t>(bits(index >> 2) >> (16 * (index & 3)));
  }

  // In [0, 1).
  constexpr double uniform(int64_t index) const { return static_cast<double>(bits(index) >> 11) * 0x1p-53; }

  // In [0, bound). The bias is below bound / 2^64.
  constexpr int64_t below(int64_t index, int64_t bound) const {
    return static_cast<int64_t>(bits(index) % static_cast<uint64_t>(bound));
  }

  // Draws number `first` (even) onward from normal(0, deviation).
  void fill_normal(int64_t first, float deviation, std::span<float> out) const;

 private:
  static constexpr uint64_t kGolden = 0x9E3779B97F4A7C15ULL;

  constexpr explicit RandomStream(uint64_t key) : key_(key) {}

  static constexpr uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
    return x ^ (x >> 31);
  }

  uint64_t key_ = 0;
};

}  // namespace gptsmith
