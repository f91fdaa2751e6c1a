#include "memory/arena.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "core/error.h"
#include "core/random.h"
#include "ops/backend.h"

namespace gptsmith {
namespace {

// Takes and drops tensors at random. Each is filled with its number, which must still be there when it goes.
void churn(Arena& arena, uint64_t seed) {
  const RandomStream random(seed, Purpose::benchmark);
  std::vector<std::pair<Buffer, int32_t>> slots(12);
  for (int32_t turn = 0; turn < 500; ++turn) {
    auto& [buffer, mark] = slots[random.below(2 * turn, std::ssize(slots))];
    if (buffer.data != nullptr) {
      ASSERT_EQ(std::count(buffer.as<int32_t>(), buffer.as<int32_t>() + buffer.count(), mark),
                buffer.count());
    }
    buffer = arena.take(DType::i32, 1 + random.below(2 * turn + 1, 90), 7);
    mark = turn;
    if (buffer.data != nullptr) std::fill_n(buffer.as<int32_t>(), buffer.count(), mark);
  }
}

TEST(Arena, AMeasuredPeakIsExactlyEnoughAndTensorsNeverOverlap) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    Arena measuring;
    churn(measuring, seed);
    std::vector<std::byte> memory(measuring.peak_bytes());
    Arena exact(memory);
    churn(exact, seed);
    EXPECT_EQ(exact.peak_bytes(), measuring.peak_bytes());

    Arena short_by_one({memory.data(), memory.size() - 1});
    EXPECT_THROW(churn(short_by_one, seed), Error);
  }
}

TEST(Arena, NeighbouringGapsJoin) {
  Arena arena;
  std::vector<Buffer> buffers;
  for (int i = 0; i < 4; ++i) buffers.push_back(arena.take(DType::f32, 1, kDeviceAlignment / 4));
  for (const int i : {0, 2, 1}) buffers[i].reset();
  const Buffer wide = arena.take(DType::f32, 3, kDeviceAlignment / 4);
  EXPECT_EQ(arena.peak_bytes(), 4 * kDeviceAlignment);
}

TEST(Arena, SizesPassThirtyTwoBits) {
  Arena arena;
  const Buffer logits = arena.take(DType::f32, int64_t{64} * 1024, 50304);
  EXPECT_EQ(arena.peak_bytes(), 13'186'891'776);
}

}  // namespace
}  // namespace gptsmith
