#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <set>

#include "core/dtype.h"
#include "core/error.h"
#include "core/random.h"
#include "core/units.h"

namespace gptsmith {
namespace {

TEST(Dtype, EveryNarrowValueSurvivesARoundTrip) {
  for (uint32_t pattern = 0; pattern <= 0xFFFF; ++pattern) {
    const auto bits = static_cast<uint16_t>(pattern);
    const float half = from_f16(bits);
    const float brain = from_bf16(bits);
    ASSERT_TRUE(std::isnan(half) ? std::isnan(from_f16(to_f16(half))) : to_f16(half) == bits) << pattern;
    ASSERT_TRUE(std::isnan(brain) ? std::isnan(from_bf16(to_bf16(brain))) : to_bf16(brain) == bits)
        << pattern;
  }
}

TEST(Dtype, RoundsToNearestWithTiesToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const float middle = (from_f16(bits) + from_f16(bits + 1)) / 2;
    ASSERT_EQ(to_f16(middle), bits + bits % 2);
    ASSERT_EQ(to_f16(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(to_f16(std::nextafter(middle, HUGE_VALF)), bits + 1);
  }
  EXPECT_EQ(from_f16(0x3C00), 1.0F);
  EXPECT_EQ(from_f16(to_f16(65519)), 65504.0F);
  EXPECT_EQ(from_f16(to_f16(-65520)), -HUGE_VALF);
  EXPECT_EQ(from_bf16(to_bf16(1 + 0x1p-8F)), 1.0F);
  EXPECT_EQ(from_bf16(to_bf16(1 + 0x3p-8F)), 1 + 0x1p-6F);
  EXPECT_TRUE(std::isnan(from_bf16(to_bf16(std::bit_cast<float>(0x7F800001U)))));
}

TEST(Dtype, StochasticRoundingIsUnbiased) {
  constexpr float kValue = -1.2345678F;
  double sum = 0;
  for (uint32_t noise = 0; noise <= 0xFFFF; ++noise) sum += from_bf16(to_bf16(kValue, noise));
  EXPECT_EQ(sum / 65536, kValue);
}

// Stored runs depend on these values. They were computed apart from this code, with Python's integers.
TEST(RandomStream, NeverChanges) {
  const RandomStream stream(1337, Purpose::data_order);
  EXPECT_EQ(RandomStream().bits(0), 0xE220A8397B1DCDAFULL);  // SplitMix64's first output from seed 0.
  EXPECT_EQ(stream.bits(5), 0xA476777FBDC280D1ULL);
  EXPECT_EQ(stream.fork(7).bits(0), 0x146E9CD60D56F882ULL);
}

TEST(RandomStream, SeedsPurposesAndForksDoNotCollide) {
  std::set<uint64_t> draws;
  for (uint64_t seed = 0; seed < 10; ++seed) {
    for (const Purpose purpose : {Purpose::weights, Purpose::data_order}) {
      for (int64_t i = 0; i < 100; ++i) draws.insert(RandomStream(seed, purpose).fork(i / 10).bits(i % 10));
    }
  }
  EXPECT_EQ(draws.size(), 2000);
}

TEST(RandomStream, NormalDrawsHaveTheirMomentsAndCanBeMadeInPieces) {
  const RandomStream stream(1, Purpose::weights);
  std::vector<float> draws(100000);
  stream.fill_normal(0, 2, draws);
  std::array<double, 5> moments{};
  for (const float draw : draws) {
    for (const int power : {1, 2, 4}) moments.at(power) += std::pow(draw / 2, power) / 100000;
  }
  EXPECT_NEAR(moments[1], 0, 0.01);
  EXPECT_NEAR(moments[2], 1, 0.02);
  EXPECT_NEAR(moments[4], 3, 0.1);

  std::vector<float> piece(3);
  stream.fill_normal(500, 2, piece);
  EXPECT_EQ(piece, std::vector(draws.begin() + 500, draws.begin() + 503));
}

TEST(Units, ParsesWhatPeopleWrite) {
  EXPECT_EQ(parse_count("524_288"), 524288);
  EXPECT_EQ(parse_count("1.5M"), 1500000);
  EXPECT_EQ(parse_count("10B"), 10000000000);
  EXPECT_EQ(parse_count("1e9"), 1000000000);
  EXPECT_EQ(parse_count("9223372036854775807"), INT64_MAX);
  EXPECT_EQ(parse_bytes("6GiB"), 6 * kGiB);
  EXPECT_EQ(parse_bytes("6G"), 6 * kGiB);
  EXPECT_EQ(parse_bytes("500 MB"), 500000000);
  EXPECT_EQ(parse_seconds("1.5h"), 5400);
  EXPECT_EQ(parse_number("6e-4"), 6e-4);
}

TEST(Units, RefusesTheRest) {
  for (const char* text : {"", "k", "-1", "1.5", "12x", "nan", "inf", "1e30", "1,000", "0x10"}) {
    EXPECT_THROW(parse_count(text), InputError) << text;
  }
  EXPECT_THROW(parse_bytes("6 gigs"), InputError);
  EXPECT_THROW(parse_seconds("-5s"), InputError);
  for (const char* text : {"", "0,1", "nan", "1e999", "0.1x"}) EXPECT_THROW(parse_number(text), InputError);
}

TEST(Units, Formats) {
  EXPECT_EQ(format_count(124439808), "124,439,808");
  EXPECT_EQ(format_count(-100), "-100");
  EXPECT_EQ(format_short_count(124439808), "124M");
  EXPECT_EQ(format_short_count(999999), "1.00M");
  EXPECT_EQ(format_bytes(3 * kGiB / 2), "1.50 GiB");
  EXPECT_EQ(format_seconds(0.048), "48 ms");
  EXPECT_EQ(format_seconds(59.99), "1 min 00 s");
  EXPECT_EQ(format_seconds(7800), "2 h 10 min");
}

}  // namespace
}  // namespace gptsmith
