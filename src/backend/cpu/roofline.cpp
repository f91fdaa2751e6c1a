#include <algorithm>
#include <atomic>

#include "backend/cpu/code_paths.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/host_memory.h"
#include "core/stopwatch.h"

namespace gptsmith::cpu {
namespace {

// A limit is the best that was ever seen, since other processes can only slow a trial down.
template <typename Trial>
double best_rate(int trials, const Trial& trial) {
  double best = 0;
  for (int i = 0; i < trials; ++i) {
    const Stopwatch stopwatch;
    const double work = trial();
    best = std::max(best, work / stopwatch.seconds());
  }
  return best;
}

double measure_arithmetic(const InstructionSet& instructions, ThreadPool& pool, int trials) {
  return best_rate(trials, [&] {
    std::atomic<double> flops = 0;
    pool.for_each(int64_t{64} * pool.threads(),
                  [&](int64_t, int) { flops += instructions.spin_arithmetic(80'000); });
    return flops.load();
  });
}

double measure_bandwidth(const InstructionSet& instructions, ThreadPool& pool) {
  constexpr int64_t kRows = 16 * kKiB;
  const DeviceMemory memory = allocate_pages(kRows * (kSummaryBlock + 2) * size_of(DType::f32));
  const Tensor all{memory.get(), DType::f32, 1, kRows * (kSummaryBlock + 2)};
  const Tensor values = all.view(0, kRows, kSummaryBlock);
  const Summarize read{.values = values,
                       .sum_squares = all.view(values.count(), kRows, 1),
                       .checksums = {all.slice(values.count() + kRows, 1).data, DType::i32, kRows, 1}};
  const Configuration configuration{.threads = pool.threads()};
  Context context(configuration, pool, {});
  instructions.run(context, Zero{values});
  return best_rate(8, [&] {
    instructions.run(context, read);
    return static_cast<double>(values.bytes());
  });
}

}  // namespace

Roofline measure_roofline(int threads) {
  const InstructionSet instructions = code_paths().front().instructions;
  ThreadPool pool(threads);
  return {.fma_flops = measure_arithmetic(instructions, pool, 20),
          .bytes_per_second = measure_bandwidth(instructions, pool)};
}

}  // namespace gptsmith::cpu
