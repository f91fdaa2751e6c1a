#include <barrier>
#include <thread>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda/emulated_gpu.h"
#include "memory/rehearsal.h"
#include "support/compare.h"
#include "train/trainer.h"

namespace gptsmith::test {
namespace {

// Two ranks as threads of this process.
class Pair {
 public:
  class Member final : public Communicator {
   public:
    Member(Pair& pair, int rank) : pair_(pair), rank_(rank) {}

    int rank() const override { return rank_; }
    int ranks() const override { return 2; }

    void sum(std::span<double> values) override {
      const std::string other =
          gather({reinterpret_cast<const char*>(values.data()), values.size_bytes()})[1 - rank_];
      std::vector<double> addends(values.size());
      other.copy(reinterpret_cast<char*>(addends.data()), other.size());
      for (size_t i = 0; i < values.size(); ++i) values[i] += addends[i];
    }

    std::vector<std::string> gather(const std::string& text) override {
      pair_.texts_[rank_] = text;
      pair_.barrier_.arrive_and_wait();
      std::vector<std::string> all = pair_.texts_;
      pair_.barrier_.arrive_and_wait();
      return all;
    }

   private:
    Pair& pair_;
    int rank_;
  };

  // Each rank gets the GPU of its own number.
  void run(Precision precision, double timeout_seconds,
           const std::function<void(Backend&, const Cluster&)>& work) {
    const auto serve = [&](int rank) {
      Member member(*this, rank);
      const auto gpu = cuda::make_backend({.gpu = rank, .precision = precision});
      work(*gpu, {member, *cuda::make_transport(*gpu, member, timeout_seconds)});
    };
    const std::jthread second(serve, 1);
    serve(0);
  }

 private:
  std::barrier<> barrier_{2};
  std::vector<std::string> texts_{2};
};

struct TrainedModel {
  std::vector<double> losses;
  std::vector<float> first_gradient;
  std::vector<float> weights;
};

std::vector<float> values_in(Backend& backend, const Tensor& tensor) {
  std::vector<float> values(tensor.count());
  backend.download(tensor, values.data());
  return values;
}

// Each row counts upward in steps of three from a random token, which a model soon learns.
void read_counting_row(int64_t first, Batch& batch, int64_t row, const StepConfig& shape) {
  for (int64_t i = 0; i < shape.context; ++i) {
    batch.tokens[row * shape.context + i] = static_cast<int32_t>((first + 3 * i) % shape.model.vocab);
    batch.targets[row * shape.context + i] = static_cast<int32_t>((first + 3 * i + 3) % shape.model.vocab);
  }
}

struct TinyRun {
  int64_t window = 16;
  int64_t steps = 20;
  Recompute recompute = Recompute::none;
  Algorithm algorithm = Algorithm::adamw;
  ModelConfig model = {.layers = 2, .heads = 2, .width = 16, .context = window, .vocab = 65};
  std::optional<int64_t> sampled_softmax;

  TrainedModel on(Backend& backend, const Cluster& cluster) const {
    const StepConfig shape{
        .model = model,
        .context = window,
        .windows = 2,
        .lanes = 2,
        .update = {.algorithm = algorithm,
                   .dropout = 0.1,
                   .embedding_update = sampled_softmax ? EmbeddingUpdate::lazy : EmbeddingUpdate::dense,
                   .sampled_softmax = sampled_softmax}};
    const MemoryLayout layout{.recompute = {recompute, recompute}};
    Trainer trainer(backend, cluster, shape);
    trainer.weights().initialize(backend, 1, 1);
    WorkingMemory memory(backend, {.activation_bytes = kMiB, .workspace_bytes = 2 * kMiB});
    TrainedModel trained;
    for (int64_t step = 0; step < steps; ++step) {
      const StepStats gradient =
          trainer.compute(memory.arena(), layout, step, [&](int64_t step_row, Batch& batch, int64_t row) {
            read_counting_row(RandomStream(step, Purpose::benchmark).below(step_row, shape.model.vocab),
                              batch, row, shape);
          });
      if (step == 0) trained.first_gradient = values_in(backend, trainer.gradients().total());
      trainer.apply(gradient, step, 1e-2);
      trained.losses.push_back(gradient.loss);
    }
    trained.weights = values_in(backend, trainer.weights().master());
    return trained;
  }

  TrainedModel on(Backend& backend) const {
    SingleProcess alone;
    return on(backend, {alone, alone});
  }
};

void expect_same_bits(const TrainedModel& first, const TrainedModel& second) {
  EXPECT_EQ(first.losses, second.losses);
  EXPECT_TRUE(first.weights == second.weights);
}

struct Bar {
  Precision precision;
  double loss;
  double gradient;
};

class GpuTraining : public EmulatedGpu, public testing::WithParamInterface<Bar> {};

TEST_P(GpuTraining, MatchesTheCpuOnOneRankAndOnTwo) {
  const TrainedModel expected =
      TinyRun().on(*cpu::make_backend({.threads = 1, .precision = Precision::fp32}));
  const TrainedModel alone = TinyRun().on(*cuda::make_backend({.precision = GetParam().precision}));
  EXPECT_LT(alone.losses.back(), alone.losses.front() - 0.5);
  EXPECT_EQ(compare(alone.losses, expected.losses, GetParam().loss).failure, "");
  EXPECT_EQ(compare(alone.first_gradient, expected.first_gradient, GetParam().gradient).failure, "");

  machine.order_seed = 1;
  Pair().run(GetParam().precision, 60, [&](Backend& gpu, const Cluster& cluster) {
    expect_same_bits(TinyRun().on(gpu, cluster), alone);
  });
}

TEST_P(GpuTraining, MuonMatchesTheCpuOnOneRankAndOnTwo) {
  const TinyRun run{.steps = 4, .algorithm = Algorithm::muon};
  const TrainedModel expected = run.on(*cpu::make_backend({.threads = 1, .precision = Precision::fp32}));
  const TrainedModel alone = run.on(*cuda::make_backend({.precision = GetParam().precision}));
  EXPECT_EQ(compare(alone.losses, expected.losses, GetParam().loss).failure, "");
  Pair().run(GetParam().precision, 60,
             [&](Backend& gpu, const Cluster& cluster) { expect_same_bits(run.on(gpu, cluster), alone); });
}

TEST_P(GpuTraining, LlamaAndQwenMatchTheCpuAndKeepTheirBits) {
  for (const Architecture architecture : {Architecture::llama, Architecture::qwen2, Architecture::qwen3}) {
    TinyRun run{.steps = 2};
    run.model = run.model.as(architecture);
    run.model.kv_heads = 1;
    run.model.head_size = 24;
    run.model.has_tied_head = architecture != Architecture::qwen3;
    const TrainedModel expected = run.on(*cpu::make_backend({.threads = 1, .precision = Precision::fp32}));
    const TrainedModel alone = run.on(*cuda::make_backend({.precision = GetParam().precision}));
    EXPECT_EQ(compare(alone.losses, expected.losses, GetParam().loss).failure, "");
    EXPECT_EQ(compare(alone.first_gradient, expected.first_gradient, GetParam().gradient).failure, "");
    run.recompute = Recompute::full;
    Pair().run(GetParam().precision, 60,
               [&](Backend& gpu, const Cluster& cluster) { expect_same_bits(run.on(gpu, cluster), alone); });
  }
}

// In bf16 a near tie could go to another expert than on the CPU, so there all are active.
TEST_P(GpuTraining, ExpertsAndASampledSoftmaxMatchTheCpuAndKeepTheirBits) {
  TinyRun run{.steps = 2, .sampled_softmax = 64};
  run.model = run.model.as(Architecture::qwen3);
  run.model.vocab = 200;
  run.model.has_tied_head = false;
  run.model.experts = {.count = 3, .active = GetParam().precision == Precision::fp32 ? 2 : 3};
  const TrainedModel expected = run.on(*cpu::make_backend({.threads = 1, .precision = Precision::fp32}));
  const TrainedModel alone = run.on(*cuda::make_backend({.precision = GetParam().precision}));
  EXPECT_EQ(compare(alone.losses, expected.losses, GetParam().loss).failure, "");
  EXPECT_EQ(compare(alone.first_gradient, expected.first_gradient, GetParam().gradient).failure, "");
  run.recompute = Recompute::full;
  Pair().run(GetParam().precision, 60,
             [&](Backend& gpu, const Cluster& cluster) { expect_same_bits(run.on(gpu, cluster), alone); });
}

INSTANTIATE_TEST_SUITE_P(, GpuTraining,
                         testing::Values(Bar{Precision::fp32, 1e-5, 1e-4}, Bar{Precision::bf16, 1e-2, 1e-2}),
                         [](const auto& test) { return std::string(name_of(test.param.precision)); });

TEST_F(EmulatedGpu, RecomputationChangesNoBit) {
  const auto gpu = cuda::make_backend({});
  const TrainedModel kept = TinyRun{.window = 64, .steps = 1}.on(*gpu);
  EXPECT_GT(machine.cudnn_runs, 2);
  for (const Recompute level : {Recompute::selective, Recompute::full}) {
    expect_same_bits(TinyRun{.window = 64, .steps = 1, .recompute = level}.on(*gpu), kept);
  }
}

TEST_F(EmulatedGpu, AMicroBatchNeitherWaitsNorAllocates) {
  const auto gpu = cuda::make_backend({});
  SingleProcess alone;
  Trainer trainer(*gpu, {alone, alone},
                  {.model = {.layers = 1, .heads = 1, .width = 8, .context = 8, .vocab = 9}, .context = 8});
  WorkingMemory memory(*gpu, {.activation_bytes = kMiB, .workspace_bytes = 2 * kMiB});
  machine.stream_waits = machine.allocations = 0;
  trainer.run_micro_batch(memory.arena(), {.recompute = {Recompute::none}}, Batch::blank(1, 8), {});
  EXPECT_EQ(machine.stream_waits, 0);
  EXPECT_EQ(machine.allocations, 0);
}

TEST_F(EmulatedGpu, AStalledExchangeEndsInAnError) {
  Pair().run(Precision::fp32, 0.1, [](Backend& gpu, const Cluster& cluster) {
    if (cluster.rank() == 1) return;
    const Storage inbox(gpu, DType::f32, 64);
    cluster.transport.start({}, std::array{Transfer{.peer = 1, .data = inbox}});
    cluster.transport.wait();
    EXPECT_CONTAINS(failure_of([&] { gpu.finish(); }), "has not answered for 0.1 s");
  });
  EXPECT_EQ(machine.nccl_aborts, 1);
}

TEST_F(EmulatedGpu, AStartThatStallsEndsInAnError) {
  machine.nccl_never_joins = true;
  SingleProcess alone;
  const auto gpu = cuda::make_backend({});
  EXPECT_CONTAINS(failure_of([&] { cuda::make_transport(*gpu, alone, 0.01); }), "did not join the ranks");
  EXPECT_EQ(machine.nccl_aborts, 1);
}

}  // namespace
}  // namespace gptsmith::test
