#include <numeric>

#include "backend/cuda/emulated_gpu.h"
#include "support/heard.h"
#include "support/operation_suite.h"
#include "support/refusal.h"

namespace gptsmith::test {
namespace {

using emulator::Machine;

class GpuStartUp : public EmulatedGpu {
 protected:
  // Opens the GPU and runs some of the suite, which must pass. Returns what the user was told meanwhile.
  std::string messages_of_a_run(const cuda::Options& options, const std::string& filter) {
    const test::Heard heard;
    const auto gpu = cuda::make_backend(options);
    const std::string failures = describe_failures(run_operation_suite(*gpu, {.filter = filter}));
    std::string messages = heard.text();
    EXPECT_EQ(failures, "");
    description = gpu->describe();
    return messages;
  }

  static constexpr const char* kLinear = "18x32x48";
  static constexpr const char* kAttention = "lengths 64 64 64";
  DeviceDescription description;
};

TEST_F(GpuStartUp, SaysWhatIsMissing) {
  struct Row {
    Machine machine;
    cuda::Options options;
    const char* message;
  };
  for (const Row& row : std::initializer_list<Row>{
           {{.driver_version = 0}, {}, "no NVIDIA driver"},
           {{.driver_version = 11080}, {}, "supports CUDA 11.8"},
           {{.gpus = 0}, {}, "CUDA_VISIBLE_DEVICES"},
           {{}, {.gpu = 2}, "one rank for each GPU"},
           {{.capability = 70}, {}, "needs 7.5"},
           {{.capability = 75}, {.precision = Precision::bf16}, "needs an Ampere card"},
           {{}, {.precision = Precision::int16}, "for CPUs"},
           {{.missing_libraries = {"libcublasLt"}}, {}, "libcublasLt"}}) {
    machine = row.machine;
    EXPECT_CONTAINS(refusal([&] { cuda::make_backend(row.options); }), row.message);
  }
  machine = {};
  EXPECT_CONTAINS(refusal([&] { cuda::make_backend({})->allocate(2 * kGiB); }), "lower `micro-batch`");
}

TEST_F(GpuStartUp, IsSilentWhenAllIsWell) {
  EXPECT_EQ(messages_of_a_run({}, kAttention), "");
  EXPECT_EQ(description.precision, Precision::bf16);
  EXPECT_CONTAINS(description.kernels, "cudnn");
}

TEST_F(GpuStartUp, FallsBackToFp32OnAnOldCard) {
  machine.capability = 75;
  EXPECT_CONTAINS(messages_of_a_run({}, kLinear), "no bf16");
  EXPECT_EQ(description.precision, Precision::fp32);
  messages_of_a_run({}, kAttention);  // It has the least shared memory.
}

TEST_F(GpuStartUp, GivesUpABrokenLibraryLoudly) {
  struct Row {
    Machine machine;
    const char* filter;
    const char* message;
    const char* library;
  };
  for (const Row& row : std::initializer_list<Row>{
           {{.cublas_miscomputes = true}, kLinear, "cuBLASLt failed its check", "cublas"},
           {{.cudnn_miscomputes = true}, kAttention, "cuDNN failed its check", "cudnn"},
           {{.missing_libraries = {"libcudnn"}}, kAttention, "libcudnn.so.9 is missing", "cudnn"}}) {
    machine = row.machine;
    EXPECT_CONTAINS(messages_of_a_run({}, row.filter), row.message);
    EXPECT_FALSE(contains(description.kernels, row.library));
  }
}

TEST_F(GpuStartUp, RunsWhatALibraryRefusesOnItsOwnKernels) {
  const auto gpu = cuda::make_backend({});
  machine.cublas_has_no_algorithm = true;
  machine.cudnn_longest_sequence = 32;
  machine.cublas_products = machine.cudnn_runs = 0;
  const test::Heard heard;
  for (const char* filter : {kLinear, kAttention}) {
    EXPECT_EQ(describe_failures(run_operation_suite(*gpu, {.filter = filter})), "");
  }
  const std::string& messages = heard.text();
  EXPECT_CONTAINS(messages, "cuDNN cannot do attention on 3 x 64 tokens");
  EXPECT_CONTAINS(messages, "cuBLASLt has no algorithm");
  EXPECT_EQ(machine.cublas_products + machine.cudnn_runs, 0);
}

TEST_F(GpuStartUp, GivesAPeakRateForKnownCardsOnly) {
  const auto peak_of = [&](const char* card) {
    machine.card = card;
    return cuda::make_backend({.precision = Precision::fp32})->describe().peak_flops;
  };
  EXPECT_EQ(peak_of("NVIDIA H100 80GB HBM3"), 67e12);
  EXPECT_EQ(peak_of("NVIDIA H100 PCIe"), std::nullopt);
  EXPECT_EQ(peak_of("NVIDIA A100-SXM4-40GB MIG 1g.5gb"), std::nullopt);
}

TEST_F(GpuStartUp, TransfersMoreThanThePinnedMemoryHolds) {
  const auto gpu = cuda::make_backend({.precision = Precision::fp32});
  std::vector<int32_t> sent(5'000'001);
  std::iota(sent.begin(), sent.end(), 0);
  const DeviceMemory memory = gpu->allocate(4 * std::ssize(sent));
  const Tensor tensor{memory.get(), DType::i32, 1, std::ssize(sent)};
  gpu->upload(sent.data(), tensor);
  std::vector<int32_t> received(sent.size());
  gpu->download(tensor, received.data());
  EXPECT_TRUE(sent == received);
}

}  // namespace
}  // namespace gptsmith::test
