#include "run/benchmark.h"

#include "formats/model_files.h"

namespace gptsmith {
namespace {

class AllocationCounter final : public ForwardingBackend {
 public:
  using ForwardingBackend::ForwardingBackend;

  DeviceMemory allocate(int64_t bytes) override {
    bytes_ += bytes;
    return ForwardingBackend::allocate(bytes);
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

WindowReader random_windows(const StepConfig& config, int64_t step) {
  return [&config, step](int64_t index, Batch& batch, int64_t place) {
    const RandomStream stream = RandomStream(config.seed, Purpose::benchmark).fork(step).fork(index);
    for (int64_t i = 0; i < config.context; ++i) {
      batch.tokens[place * config.context + i] = static_cast<int32_t>(stream.below(i, config.model.vocab));
      batch.targets[place * config.context + i] =
          static_cast<int32_t>(stream.below(i + 1, config.model.vocab));
    }
  };
}

}  // namespace

void BenchmarkRequest::declare(SettingTable& table) {
  table.count("steps", steps, "Steps to time; the median is reported").between(1, 1e6);
  table.count("untimed-steps", untimed_steps, "Steps to run before those");
  table.count("vocab", vocab, "Tokens in the vocabulary").between(1, kMaxVocab);
  table.toggle("profile", profile, "Show each operation's share of the time and of the hardware's limit");
  step.declare(table);
}

RunPlan plan_benchmark(const BenchmarkRequest& request, Runtime& runtime) {
  const MachineFacts machine = open_machine(runtime, request.step);
  const std::optional<std::string>& from = request.step.model.from;
  const InputFacts inputs =
      from ? input_facts(nullptr, model_facts(*from)) : InputFacts{.vocab = request.vocab};
  if (from) request.given.note_idle("vocab", compose("the vocabulary is that of [[from]]"));
  const RunRequest unwatched{.length = {.steps = request.untimed_steps + request.steps},
                             .step = request.step,
                             .watch = {.eval_every = 0, .sample_every = 0},
                             .given = request.given};
  RunPlan plan = plan_run(resolve(unwatched, {inputs, machine}), machine);
  warn_of_idle_settings(unwatched, {inputs, machine}, plan.config);
  plan.require_fit();
  check_agreement(runtime, plan, fmt::format("random below {}", inputs.vocab));
  return plan;
}

BenchmarkResult run_benchmark(const BenchmarkRequest& request, const RunPlan& plan, Runtime& runtime,
                              const Stopwatch& clock) {
  const StepConfig& config = plan.config.step;
  Profiler profiler(runtime.backend());
  AllocationCounter backend(request.profile ? profiler : runtime.backend());
  Trainer trainer(backend, runtime.cluster(), config);
  WorkingMemory memory(backend, plan.memory.footprint);
  trainer.weights().initialize(backend, config.seed, runtime.threads());
  trainer.weights().fill_frozen(
      backend, [](const ParameterInfo& parameter, int64_t first, std::span<float> out) {
        std::ranges::fill(out, parameter.mean);
        if (parameter.deviation > 0)
          RandomStream(parameter.id, Purpose::benchmark).fill_normal(first, parameter.deviation, out);
      });
  backend.finish();

  BenchmarkResult result{.start_seconds = clock.seconds()};
  for (int64_t step = 0; step < plan.config.last_step; ++step) {
    if (step == request.untimed_steps) profiler.reset();
    const Stopwatch step_clock;
    const StepStats stats =
        trainer.compute(memory.arena(), plan.memory.layout, step, random_windows(config, step));
    trainer.apply(stats, step, 6e-4);
    backend.finish();
    if (step >= request.untimed_steps) result.step_seconds.push_back(step_clock.seconds());
    result.loss = stats.loss;
  }
  result.requested_bytes = backend.bytes();
  result.profile = profiler.entries();
  return result;
}

}  // namespace gptsmith
