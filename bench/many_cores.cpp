// Projects a training step of GPT-2 (124M) onto more cores than the machine has:
//   many_cores CORES [WINDOWS AT A TIME]
//
// Each operation is cut up as for that many threads, and its tasks are timed on one. They are then dealt out,
// in order, to whichever imagined core is free first. What lies between the rounds of tasks stays serial.
// Shared caches and memory are not modelled: the last column is the least traffic that the speed would need.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "backend/cpu/code_paths.h"
#include "backend/cpu/cpu_backend.h"
#include "core/stopwatch.h"
#include "ops/forwarding_backend.h"
#include "plan/planner.h"

namespace gptsmith {
namespace {

constexpr double kBarrierSeconds = 5e-6;  // Assumed, for waking all cores and waiting for them.
constexpr double kClaimSeconds = 1e-7;    // Assumed, for a task's counter to move to another core.

struct Tally {
  int64_t rounds = 0;
  int64_t tasks = 0;
  double task_seconds = 0;
  double serial_seconds = 0;
  double round_seconds = 0;  // On all the cores.
  double bytes = 0;

  double projected_seconds() const { return serial_seconds + round_seconds; }
};

double round_seconds(std::span<const double> tasks, int cores) {
  if (tasks.size() == 1) return tasks[0];
  std::vector<double> busy_until(cores);
  double counter_free = 0;
  for (const double task : tasks) {
    double& core = *std::ranges::min_element(busy_until);
    counter_free = std::max(counter_free, core) + kClaimSeconds;
    core = counter_free + task;
  }
  return std::ranges::max(busy_until) + kBarrierSeconds;
}

// Takes its traits and its memory from a back end of that many threads, which runs nothing.
class Projector final : public ForwardingBackend {
 public:
  Projector(Backend& backend, int cores)
      : ForwardingBackend(backend),
        configuration_(path_.configuration(backend.describe().precision, cores)) {}

  void set_workspace(std::span<std::byte> workspace) override { workspace_ = workspace; }

  std::map<std::string_view, Tally> tallies;

 private:
  void execute(const Operation& operation) override {
    double in_rounds = 0;
    Tally& tally = tallies[name_of(operation)];
    ThreadPool pool([&](std::span<const double> tasks) {
      const Stopwatch own_clock;
      const double seconds = std::reduce(tasks.begin(), tasks.end());
      ++tally.rounds;
      tally.tasks += std::ssize(tasks);
      tally.task_seconds += seconds;
      tally.round_seconds += round_seconds(tasks, configuration_.threads);
      in_rounds += seconds + own_clock.seconds();
    });
    cpu::Context context(configuration_, pool, workspace_);
    const Stopwatch clock;
    path_.instructions.run(context, operation);
    tally.serial_seconds += clock.seconds() - in_rounds;
    tally.bytes += cost_of(operation).bytes;
  }

  const cpu::CodePath& path_ = cpu::code_paths().front();
  cpu::Configuration configuration_;
  std::span<std::byte> workspace_;
};

void print_row(std::string_view name, const Tally& tally, int cores) {
  fmt::print("{:20} {:7} {:9} {:10.1f} {:10.2f} {:13.1f} {:9.0f}% {:6.0f}\n", name, tally.rounds, tally.tasks,
             tally.task_seconds * 1e3, tally.serial_seconds * 1e3, tally.projected_seconds() * 1e3,
             100 * tally.task_seconds / cores / tally.projected_seconds(),
             tally.bytes / tally.projected_seconds() / 1e9);
}

void project(int cores, int64_t micro_batch) {
  const auto inner = cpu::make_backend({.threads = cores, .trains = true});
  Projector backend(*inner, cores);
  const StepConfig config{.model = {.layers = 12, .heads = 12, .width = 768, .context = 1024, .vocab = 50257},
                          .context = 1024,
                          .windows = std::max<int64_t>(micro_batch, 8),
                          .int8_forward = true};
  MemoryEstimator estimator(backend.traits(), config, 1);
  const MemoryPlan plan = best_plan(estimator, {.micro_batch = micro_batch}, backend.free_memory()).value();
  SingleProcess alone;
  Trainer trainer(backend, {alone, alone}, config);
  WorkingMemory memory(backend, plan.footprint);
  trainer.weights().initialize(backend, 0, 1);
  const auto read_window = [&](int64_t index, Batch& batch, int64_t place) {
    const RandomStream stream = RandomStream(0, Purpose::benchmark).fork(index);
    for (int64_t i = place * config.context; i < (place + 1) * config.context; ++i) {
      batch.tokens[i] = static_cast<int32_t>(stream.below(i, config.model.vocab));
      batch.targets[i] = static_cast<int32_t>(stream.below(i + 1, config.model.vocab));
    }
  };
  for (int64_t step = 0; step < 2; ++step) {  // The first takes the page faults.
    backend.tallies.clear();
    trainer.apply(trainer.compute(memory.arena(), plan.layout, step, read_window), step, 6e-4);
  }

  fmt::print("{:20} {:>7} {:>9} {:>10} {:>10} {:>13} {:>10} {:>6}\n", "operation", "rounds", "tasks",
             "tasks ms", "serial ms", "projected ms", "cores busy", "GB/s");
  Tally all;
  for (const auto& [name, tally] : backend.tallies) {
    print_row(name, tally, cores);
    all = {all.rounds + tally.rounds,
           all.tasks + tally.tasks,
           all.task_seconds + tally.task_seconds,
           all.serial_seconds + tally.serial_seconds,
           all.round_seconds + tally.round_seconds,
           all.bytes + tally.bytes};
  }
  print_row("all", all, cores);
  fmt::print("projection for {} cores, micro-batch {}: {:.0f} tokens/s\n", cores, micro_batch,
             static_cast<double>(config.tokens()) / all.projected_seconds());
}

}  // namespace
}  // namespace gptsmith

int main(int argc, char** argv) try {
  const int cores = argc > 1 ? std::stoi(argv[1]) : 16;
  gptsmith::project(cores, argc > 2 ? std::stoi(argv[2]) : std::max(cores / 8, 1));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
