#include "backend/cuda/emulated_gpu.h"
#include "support/operation_suite.h"

namespace gptsmith::test {
namespace {

class GpuOperations : public EmulatedGpu, public testing::WithParamInterface<Precision> {
 protected:
  std::unique_ptr<Backend> gpu = cuda::make_backend({.precision = GetParam()});
};

// TF32 runs fp32's kernels, so the small shapes are enough for it.
TEST_P(GpuOperations, PassTheSuite) {
  EXPECT_EQ(describe_failures(run_operation_suite(*gpu, {.small_shapes = GetParam() == Precision::tf32})),
            "");
  EXPECT_GT(machine.cublas_products, 3);  // More than the check at start-up.
  if (GetParam() == Precision::bf16) {
    EXPECT_GT(machine.cudnn_runs, 2);
  }
}

TEST_P(GpuOperations, GiveTheSameBitsInAnyThreadOrderAndAtAnyAddress) {
  const auto first = run_operation_suite(*gpu, {.small_shapes = true, .digests_only = true});
  machine.order_seed = 1;
  const auto second =
      run_operation_suite(*gpu, {.small_shapes = true, .misaligned = true, .digests_only = true});
  EXPECT_EQ(describe_failures(second), "");
  EXPECT_EQ(describe_differences(first, second), "");
}

INSTANTIATE_TEST_SUITE_P(, GpuOperations, testing::Values(Precision::fp32, Precision::tf32, Precision::bf16),
                         [](const auto& test) { return std::string(name_of(test.param)); });

TEST_F(EmulatedGpu, HoppersKernelsPassTheSuiteInAnyThreadOrder) {
  machine.capability = 90;
  const auto gpu = cuda::make_backend({.kernels = "hopper"});
  EXPECT_CONTAINS(gpu->describe().kernels, "hopper");
  EXPECT_EQ(describe_failures(run_operation_suite(*gpu, {.wide_shapes = true, .filter = "wide"})), "");
  const auto first = run_operation_suite(*gpu, {.filter = "heads of 64"});
  EXPECT_EQ(describe_failures(first), "");
  machine.order_seed = 1;
  EXPECT_EQ(
      describe_differences(first, run_operation_suite(*gpu, {.filter = "heads of 64", .digests_only = true})),
      "");
}

}  // namespace
}  // namespace gptsmith::test
