// The trainer against what transformers computed for the same tiny models: see tools/make_model_fixture.py.
#include <gtest/gtest.h>

#include "backend/cpu/cpu_backend.h"
#include "formats/model_files.h"
#include "io/json.h"
#include "memory/rehearsal.h"
#include "support/compare.h"
#include "support/reference_backend.h"
#include "train/trainer.h"

namespace gptsmith {
namespace {

class TransformersParity : public testing::TestWithParam<const char*> {};

Path fixture_path(const std::string& name) {
  return Path(GPTSMITH_FIXTURE) / TransformersParity::GetParam() / name;
}

// Adding the same to every key changes no attention weight. So the gradient of the keys' bias is rounding
// noise, which AdamW scales up to full steps that differ between any two implementations.
void expect_fixture_values(const ParameterTable& table, const Tensor& flat, const std::string& name) {
  const ValueSource source = ModelFiles(fixture_path(name)).values();
  for (const ParameterInfo& parameter : table.entries()) {
    std::vector<float> expected(parameter.count());
    source(parameter, 0, expected);
    const float* const values = parameter.in(flat).as<float>();
    if (name == "trained" && stored_name(table.config().architecture, parameter).ends_with("c_attn.bias")) {
      const int64_t width = table.config().width;
      std::copy_n(values + width, width, expected.begin() + width);
    }
    EXPECT_EQ(test::compare({values, expected.size()}, expected, 1e-4).failure, "")
        << name << ' ' << stored_name(table.config().architecture, parameter);
  }
}

void expect_parity(Backend& backend) {
  const ModelFiles files(fixture_path("weights"));
  const std::vector<JsonValue> steps = JsonValue::read(fixture_path("steps.json")).elements();
  SingleProcess alone;
  Trainer trainer(backend, {alone, alone},
                  {.model = files.config(), .context = files.config().context, .windows = 3});
  files.load(backend, trainer.weights());
  WorkingMemory memory(backend, {.activation_bytes = kMiB, .workspace_bytes = 32 * kMiB});
  const MemoryLayout layout{.micro_batch = 2, .recompute = {Recompute::none, Recompute::none}};

  ASSERT_EQ(steps.size(), 10);
  for (int64_t step = 0; step < std::ssize(steps); ++step) {
    const auto read_row = [&](int64_t step_row, Batch& batch, int64_t row) {
      const std::vector<JsonValue> ids = steps[step]["rows"].elements()[step_row].elements();
      const int64_t window = std::ssize(ids) - 1;
      for (int64_t i = 0; i < window; ++i) {
        batch.tokens[row * window + i] = static_cast<int32_t>(ids[i].integer());
        batch.targets[row * window + i] = static_cast<int32_t>(ids[i + 1].integer());
      }
    };
    const StepStats gradient = trainer.compute(memory.arena(), layout, step, read_row);
    EXPECT_NEAR(gradient.loss, steps[step]["loss"].number(), 1e-5) << "step " << step;
    EXPECT_NEAR(gradient.norm / steps[step]["grad_norm"].number(), 1, 1e-4) << "step " << step;
    if (step == 0) expect_fixture_values(trainer.weights().table(), trainer.gradients().total(), "gradients");
    trainer.apply(gradient, step, 0.01);
  }
  expect_fixture_values(trainer.weights().table(), trainer.weights().master(), "trained");
}

TEST_P(TransformersParity, OnTheReference) {
  test::ReferenceBackend backend;
  expect_parity(backend);
}

TEST_P(TransformersParity, OnEachCpuPath) {
  for (const std::string& kernels : cpu::available_kernels()) {
    SCOPED_TRACE(kernels);
    expect_parity(*cpu::make_backend({.threads = 2, .precision = Precision::fp32, .kernels = kernels}));
  }
}

INSTANTIATE_TEST_SUITE_P(EachArchitecture, TransformersParity,
                         testing::Values("gpt2", "llama", "qwen2", "qwen3"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace gptsmith
