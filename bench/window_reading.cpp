// Times what training waits for from a data folder:
//   cmake --build build --target window_reading
//   build/bench/window_reading DATA CONTEXT
#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "core/stopwatch.h"
#include "core/units.h"
#include "data/windows.h"
#include "platform/machine.h"

int main(int argc, char** argv) {
  using namespace gptsmith;
  if (argc != 3) {
    fmt::print(stderr, "usage: window_reading DATA CONTEXT\n");
    return 2;
  }
  const int64_t context = parse_count(argv[2]);
  std::vector<int32_t> tokens(context);
  std::vector<int32_t> targets(context);
  std::vector<int32_t> positions(context);

  const Stopwatch starting;
  const Dataset dataset(argv[1]);
  const Windows windows(dataset, Split::train, {.context = context});
  const int64_t first = 1000 * windows.per_epoch();
  windows.read(first, {tokens, targets, positions});
  fmt::print("{} tokens: opening and resuming in epoch 1000 took {}\n",
             format_count(dataset.tokens(Split::train)), format_seconds(starting.seconds()));

  constexpr int64_t kWindows = 300'000;
  double slowest = 0;
  const Stopwatch reading;
  for (int64_t index = first + 1; index <= first + kWindows; ++index) {
    const Stopwatch one;
    windows.read(index, {tokens, targets, positions});
    slowest = std::max(slowest, one.seconds());
  }
  fmt::print("a window took {:.1f} microseconds, the slowest {}; peak memory {}\n",
             reading.seconds() / kWindows * 1e6, format_seconds(slowest),
             format_bytes(peak_resident_memory()));
}
