// A model of a training step of GPT-2 (124M) on H100s, from the flops, bytes and count of the operations that
// the real code asks for. Nothing runs on a GPU, and the build needs no CUDA.
//
// An operation takes the longer of its flops and its bytes at the card's limits, plus a fixed gap. The
// exchanges are those of docs/distributed.md.
#include <fmt/format.h>

#include <map>

#include "backend/cuda/cuda_backend.h"
#include "formats/sizes.h"
#include "memory/rehearsal.h"
#include "ops/forwarding_backend.h"
#include "train/trainer.h"

namespace gptsmith {
namespace {

constexpr double kMatmulFlops = 798e12;     // The best that large bf16 products reach on an H100 SXM.
constexpr double kAttentionFlops = 400e12;  // Assumed, for causal attention at a context of 1,024.
constexpr double kMemoryBytes = 3e12;
constexpr double kGapSeconds = 8e-6;  // Assumed: two kernels an operation, and 4 us to start and drain each.
constexpr double kNvlinkBytes = 300e9;
constexpr double kNetworkBytes = 50e9;  // 400 Gbit/s for each card.
constexpr int64_t kStepTokens = 524288;
constexpr int64_t kContext = 1024;

// In seconds, by what limits them.
struct Times {
  double products = 0;   // All flops at the matmul rate.
  double attention = 0;  // What its lower rate adds.
  double memory = 0;
  double gaps = 0;

  double total() const { return products + attention + memory + gaps; }
};

class Accountant final : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  Times times;
  std::map<std::string_view, double> seconds_of;

 private:
  void execute(const Operation& operation) override {
    const Cost cost = cost_of(operation);
    const std::string_view name = name_of(operation);
    const double computing = cost.flops / (name.starts_with("attention") ? kAttentionFlops : kMatmulFlops);
    const double before = times.total();
    times.products += cost.flops / kMatmulFlops;
    times.attention += computing - cost.flops / kMatmulFlops;
    times.memory += std::max(cost.bytes / kMemoryBytes - computing, 0.0);
    times.gaps += kGapSeconds;
    seconds_of[name] += times.total() - before;
  }
};

void model_step(int cards, bool lists_operations) {
  RehearsalBackend rehearsal(cuda::traits({.precision = Precision::bf16}));
  Accountant accountant(rehearsal);
  SingleProcess one_rank(cards);
  const StepConfig config{
      .model = default_size(), .context = kContext, .windows = kStepTokens / kContext, .lanes = cards};
  Trainer trainer(accountant, {one_rank, one_rank}, config);
  const int64_t windows = config.windows / cards;
  const MemoryLayout layout{.micro_batch = std::min<int64_t>(windows, 64),
                            .head_rows = rehearsal.traits().useful_head_rows,
                            .recompute = std::vector(config.model.layers, Recompute::none)};
  accountant.times = {};
  accountant.seconds_of.clear();
  Arena arena;
  const Batch batch = Batch::blank(layout.micro_batch, kContext);
  for (int64_t done = 0; done < windows; done += layout.micro_batch)
    trainer.run_micro_batch(arena, layout, batch, {.ends_lane = false});
  const double last_backward = 0.48 * accountant.times.total() * static_cast<double>(layout.micro_batch) /
                               static_cast<double>(windows);
  trainer.gradients().start_summary();
  trainer.apply({.scored_tokens = 1}, 0, 0);

  const double sent = 4 * static_cast<double>(parameter_count(config.model)) * (cards - 1) / cards;
  const double one_exchange = sent / (cards <= 8 ? kNvlinkBytes : kNetworkBytes);
  const double exchanges = 1.32 * one_exchange + std::max(0.68 * one_exchange - last_backward, 0.0);
  const Times& times = accountant.times;
  const double step = times.total() + exchanges;
  if (lists_operations) {
    for (const auto& [name, seconds] : accountant.seconds_of)
      fmt::print("{:<22}{:7.1f} ms\n", name, 1e3 * seconds);
    return;
  }
  fmt::print("| {} | {:.1f} | {:.1f} | {:.1f} | {:.1f} | {:.1f} | {:.1f} | {:.0f} |\n", cards,
             1e3 * times.products, 1e3 * times.attention, 1e3 * times.memory, 1e3 * times.gaps,
             1e3 * exchanges, 1e3 * step, kStepTokens / step / cards);
}

}  // namespace
}  // namespace gptsmith

int main() {  // NOLINT(bugprone-exception-escape)
  fmt::print(
      "| Cards | Products, ms | Attention's lower rate | Memory | Launches | Exchanges | Step | Tokens/s a "
      "card |\n");
  for (const int cards : {1, 8, 64}) gptsmith::model_step(cards, false);
  gptsmith::model_step(1, true);
}
