#include "train/token_sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gptsmith {
namespace {

constexpr int64_t kCertain = int64_t{1} << 32;

// They are in proportion to `weights` where they are below 1, and add up to `size` exactly.
std::vector<int64_t> chances_of(const std::vector<double>& weights, int64_t size) {
  std::vector<double> sorted = weights;
  std::ranges::sort(sorted, std::greater());
  double rest = std::accumulate(sorted.rbegin(), sorted.rend(), 0.0);
  int64_t certain = 0;
  for (; certain + 1 < size && sorted[certain] * static_cast<double>(size - certain) >= rest; ++certain)
    rest -= sorted[certain];
  const double factor = static_cast<double>((size - certain) * kCertain) / rest;

  std::vector<int64_t> chances(weights.size());
  std::ranges::transform(weights, chances.begin(), [&](double weight) {
    return static_cast<int64_t>(std::clamp(weight * factor, 1.0, static_cast<double>(kCertain)));
  });
  int64_t missing = size * kCertain - std::accumulate(chances.begin(), chances.end(), int64_t{0});
  for (int64_t& chance : chances) {  // What rounding has left over.
    const int64_t change = std::clamp(missing, 1 - chance, kCertain - chance);
    chance += change;
    missing -= change;
  }
  return chances;
}

}  // namespace

TokenSampler::TokenSampler(std::span<const int64_t> counts, int64_t size, uint64_t seed)
    : stream_(seed, Purpose::softmax) {
  std::vector<double> weights(counts.size());
  std::ranges::transform(counts, weights.begin(), [](int64_t count) {
    const double root = std::sqrt(static_cast<double>(count) + 0.5);  // Half a count for those never seen.
    return root * std::sqrt(root);  // The power 3/4, with the same bits on any system.
  });
  ends_ = chances_of(weights, size);
  std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
}

// Systematic sampling: with the chances laid end to end, it takes the tokens under points that are 1 apart.
// From step to step the points move on by the golden ratio, which spreads each token's turns evenly.
TokenSample TokenSampler::draw(int64_t step) const {
  constexpr uint64_t kGoldenShare = 0x9E3779B9;
  auto point =
      static_cast<int64_t>((stream_.bits(0) + static_cast<uint64_t>(step) * kGoldenShare) % kCertain);
  TokenSample sample;
  for (int32_t token = 0; token < std::ssize(ends_); ++token) {
    if (point >= ends_[token]) continue;
    const int64_t chance = ends_[token] - (token == 0 ? 0 : ends_[token - 1]);
    sample.tokens.push_back(token);
    sample.log_weights.push_back(static_cast<float>(std::log(kCertain / static_cast<double>(chance))));
    point += kCertain;
  }
  return sample;
}

}  // namespace gptsmith
