// Single operations of the CPU back end at GPT-2's shapes, for tuning one kernel at a time:
//   cmake --build build --target kernel_benchmarks
//   build/bench/kernel_benchmarks --benchmark_filter='avx2/int16/Linear'
#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <algorithm>

#include "backend/cpu/cpu_backend.h"
#include "core/stopwatch.h"
#include "ops/cost.h"
#include "platform/machine.h"

namespace gptsmith {
namespace {

constexpr int64_t kWidth = 768;
constexpr int64_t kHeads = 12;
constexpr int64_t kVocab = 50257;
constexpr int32_t kContext = 1024;
constexpr int64_t kTokens = int64_t{4} * kContext;

// Makes tensors of small random values, and owns them.
class Tensors {
 public:
  explicit Tensors(Backend& backend) : backend_(backend) {}

  Tensor make(DType dtype, int64_t rows, int64_t columns) {
    Tensor tensor{nullptr, dtype, rows, columns};
    tensor.data = memory_.emplace_back(backend_.allocate(tensor.bytes())).get();
    if (dtype == DType::i32) {
      backend_.run(Zero{tensor});
      return tensor;
    }
    std::vector<float> values(size_t{1} << 18);
    RandomStream(memory_.size(), Purpose::benchmark).fill_normal(0, 0.1F, values);
    const Tensor source{reinterpret_cast<std::byte*>(values.data()), DType::f32, 1, std::ssize(values)};
    for (int64_t first = 0; first < tensor.count(); first += source.count()) {
      const int64_t length = std::min(source.count(), tensor.count() - first);
      backend_.run(Copy{source.slice(0, length), tensor.slice(first, length)});
    }
    return tensor;
  }

  Tensor floats(int64_t rows, int64_t columns) { return make(DType::f32, rows, columns); }
  Tensor activations(int64_t rows, int64_t columns) {
    return make(backend_.traits().activations, rows, columns);
  }

  Sequences sequences() {
    for (int32_t begin = 0; begin < kTokens; begin += kContext) sequences_.push_back({begin, kContext});
    return {.on_host = sequences_};
  }

 private:
  Backend& backend_;
  std::vector<DeviceMemory> memory_;
  std::vector<Sequence> sequences_;
};

Operation linear(Tensors& make, int64_t tokens, int64_t in, int64_t out) {
  return Linear{.input = make.activations(tokens, in),
                .weight = make.floats(in, out),
                .bias = make.floats(1, out),
                .residual = out == kWidth ? make.activations(tokens, out) : Tensor{},
                .out = make.activations(tokens, out),
                .activated = out == 4 * in ? make.activations(tokens, out) : Tensor{}};
}

Operation linear_backward(Tensors& make, int64_t tokens, int64_t in, int64_t out) {
  return LinearBackward{.input = make.activations(tokens, in),
                        .weight = make.floats(in, out),
                        .d_out = make.activations(tokens, out),
                        .gelu_input = in == 4 * out ? make.activations(tokens, in) : Tensor{},
                        .d_input = make.activations(tokens, in),
                        .d_weight = make.floats(in, out),
                        .d_bias = make.floats(1, out)};
}

Operation attention(Tensors& make) {
  return Attention{.qkv = make.activations(kTokens, 3 * kWidth),
                   .sequences = make.sequences(),
                   .heads = kHeads,
                   .out = make.activations(kTokens, kWidth),
                   .log_sum_exp = make.floats(kTokens, kHeads)};
}

Operation attention_backward(Tensors& make) {
  const auto forward = std::get<Attention>(attention(make));
  return AttentionBackward{.qkv = forward.qkv,
                           .sequences = forward.sequences,
                           .heads = kHeads,
                           .out = forward.out,
                           .log_sum_exp = forward.log_sum_exp,
                           .d_out = make.activations(kTokens, kWidth),
                           .d_qkv = make.activations(kTokens, 3 * kWidth)};
}

Operation head_loss(Tensors& make) {
  return HeadLoss{.hidden = make.activations(kContext, kWidth),
                  .token_table = make.floats(padded_vocab(kVocab), kWidth),
                  .vocab = kVocab,
                  .targets = make.make(DType::i32, kContext, 1),
                  .logits = make.activations(kContext, padded_vocab(kVocab)),
                  .losses = make.floats(kContext, 1),
                  .scale = 1,
                  .d_hidden = make.activations(kContext, kWidth),
                  .d_token_table = make.floats(padded_vocab(kVocab), kWidth),
                  .write = Write::accumulate,
                  .allows_int8 = true};
}

using Case = std::function<Operation(Tensors&)>;

std::vector<std::pair<std::string, Case>> all_cases() {
  std::vector<std::pair<std::string, Case>> cases;
  for (const int64_t tokens : {kTokens, int64_t{256}}) {
    for (const auto& [ins, outs] : {std::pair{1, 3}, {1, 1}, {1, 4}, {4, 1}}) {
      const int64_t in = ins * kWidth;
      const int64_t out = outs * kWidth;
      const std::string shape = fmt::format("{}x{}x{}", tokens, in, out);
      cases.emplace_back("Linear/" + shape, [=](Tensors& make) { return linear(make, tokens, in, out); });
      cases.emplace_back("LinearBackward/" + shape,
                         [=](Tensors& make) { return linear_backward(make, tokens, in, out); });
    }
  }
  cases.emplace_back("Attention", attention);
  cases.emplace_back("AttentionBackward", attention_backward);
  cases.emplace_back("HeadLoss", head_loss);
  return cases;
}

void measure(benchmark::State& state, const cpu::Options& options, const Case& build) {
  const auto backend = cpu::make_backend(options);
  Tensors tensors(*backend);
  const Operation operation = build(tensors);
  const int64_t workspace_bytes = backend->traits().workspace_bytes(operation);
  const DeviceMemory workspace = backend->allocate(workspace_bytes);
  backend->set_workspace({workspace.get(), static_cast<size_t>(workspace_bytes)});
  backend->run(operation);  // Takes the page faults.
  double fastest = std::numeric_limits<double>::infinity();
  while (state.KeepRunning()) {
    const Stopwatch stopwatch;
    backend->run(operation);
    fastest = std::min(fastest, stopwatch.seconds());
  }
  state.counters["best_GFLOP/s"] = cost_of(operation).flops / fastest / 1e9;
}

void register_benchmarks() {
  for (const std::string& kernels : cpu::available_kernels()) {
    for (const Precision precision : {Precision::fp32, Precision::int16, Precision::bf16, Precision::int8}) {
      for (const auto& [name, build] : all_cases()) {
        const cpu::Options options{available_cores(), precision, kernels};
        const std::string title = fmt::format("{}/{}/{}", kernels, name_of(precision), name);
        benchmark::RegisterBenchmark(title.c_str(), measure, options, build)
            ->Iterations(5)
            ->UseRealTime()
            ->Unit(benchmark::kMillisecond);
      }
    }
  }
}

}  // namespace
}  // namespace gptsmith

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  gptsmith::register_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
}
