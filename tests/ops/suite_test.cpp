// The checks themselves must be able to fail.
#include <gtest/gtest.h>

#include <cmath>

#include "support/compare.h"
#include "support/matrix.h"
#include "support/operation_suite.h"
#include "support/reference_backend.h"

namespace gptsmith::test {
namespace {

TEST(Compare, AcceptsRoundingAndReportsItsSize) {
  const std::vector<double> expected = random_matrix(1, 1000, 1).values;
  std::vector<double> actual = expected;
  for (double& value : actual) value *= 1 + 2e-6;
  EXPECT_TRUE(compare(actual, expected, 1e-5).passed());
  EXPECT_NEAR(compare(actual, expected, 1e-5).error, 2e-6, 1e-9);
  EXPECT_FALSE(compare(actual, expected, 1e-6).passed());
}

TEST(Compare, RejectsNanSignErrorsAndOneDamagedElement) {
  const std::vector<double> expected = random_matrix(1, 100000, 1).values;
  for (const double damage : {std::nan(""), HUGE_VAL, 1.0}) {
    std::vector<double> actual = expected;
    actual[777] += damage;
    EXPECT_NE(compare(actual, expected, 1e-2).failure.find("element 777"), std::string::npos) << damage;
    EXPECT_FALSE(compare(expected, actual, 1e-2).passed()) << damage;
  }
  std::vector<double> negated = expected;
  for (double& value : negated) value = -value;
  EXPECT_FALSE(compare(negated, expected, 1e-2).passed());
}

TEST(Compare, RejectsWhatCannotBeCompared) {
  using Values = std::vector<double>;
  EXPECT_FALSE(compare(Values{}, Values{}, 1).passed());
  EXPECT_FALSE(compare(Values{1}, Values{1, 1}, 1).passed());
  EXPECT_FALSE(compare(Values{std::nan("")}, Values{std::nan("")}, 1).passed());
  EXPECT_FALSE(compare(Values{1e-30}, Values{0}, 1).passed());
  EXPECT_TRUE(compare(Values{0}, Values{0}, 0).passed());
}

TEST(OperationSuite, PassesTheReferenceAtAnyAddress) {
  for (const DType dtype : {DType::f32, DType::bf16}) {
    ReferenceBackend backend(dtype, dtype);
    const auto aligned = run_operation_suite(backend, {.small_shapes = true});
    EXPECT_EQ(describe_failures(aligned), "");
    const auto shifted = run_operation_suite(backend, {.small_shapes = true, .misaligned = true});
    EXPECT_EQ(describe_differences(aligned, shifted), "");
  }
}

using Fault = void (*)(const Linear&);

class FaultyBackend : public ReferenceBackend {
 public:
  explicit FaultyBackend(Fault fault) : fault_(fault) {}

 private:
  void execute(const Operation& operation) override {
    ReferenceBackend::execute(operation);
    if (const auto* linear = std::get_if<Linear>(&operation)) fault_(*linear);
  }

  Fault fault_;
};

TEST(OperationSuite, CatchesEachKindOfFault) {
  const std::vector<std::pair<std::string, Fault>> faults = {
      {"relative error", [](const Linear& op) { op.out.as<float>()[5] *= op.activated ? 1.0F : 1.01F; }},
      {"stray write at byte 476 of the f32 output", [](const Linear& op) { op.out.as<float>()[119] = 0; }},
      {"stray write at byte -4", [](const Linear& op) { op.out.as<float>()[-1] = 0; }},
      {"of the f32 input", [](const Linear& op) { *const_cast<float*>(op.input.as<float>()) = 0; }},
      {"activated against Gelu", [](const Linear& op) {
         if (op.activated) op.activated.as<uint32_t>()[0] ^= 1U;
       }}};
  for (const auto& [symptom, fault] : faults) {
    FaultyBackend backend(fault);
    const std::string failures =
        describe_failures(run_operation_suite(backend, {.filter = "Linear 7x33x17"}));
    EXPECT_NE(failures.find(symptom), std::string::npos) << symptom << " is not in: " << failures;
  }
}

TEST(OperationSuite, DigestsShowOneBit) {
  ReferenceBackend sound;
  FaultyBackend faulty([](const Linear& op) { op.out.as<uint32_t>()[0] ^= op.residual ? 1U : 0U; });
  const SuiteOptions options{.filter = "Linear 3x5x7"};
  const auto results = run_operation_suite(faulty, options);
  EXPECT_EQ(describe_failures(results), "");
  EXPECT_NE(describe_differences(results, run_operation_suite(sound, options)), "");
}

}  // namespace
}  // namespace gptsmith::test
