#include <gtest/gtest.h>

#include <cmath>

#include "formats/tensor_names.h"
#include "support/compare.h"
#include "support/matrix.h"
#include "support/small_run.h"

namespace gptsmith::test {
namespace {

StepConfig muon_shape() {
  StepConfig shape = small_shape();
  shape.update = {.algorithm = Algorithm::muon, .clip = 0};
  return shape;
}

Matrix mixed(double a, Matrix x, double b, const Matrix& y) {
  for (int64_t i = 0; i < x.count(); ++i) x[i] = a * x[i] + b * y[i];
  return x;
}

Matrix newton_schulz(Matrix x) {
  double squares = 0;
  for (const double value : x.values) squares += value * value;
  x = mixed(1 / std::sqrt(squares), x, 0, x);
  for (int round = 0; round < 5; ++round) {
    const Matrix gram = product(x, transposed(x));
    x = mixed(3.4445, x, 1, product(mixed(-4.775, gram, 2.0315, product(gram, gram)), x));
  }
  return x;
}

bool is_muons(const ParameterInfo& info) {
  return info.is_matrix() && stored_name(Architecture::gpt2, info).starts_with("h.");
}

TEST(Muon, ThreeUpdatesFollowTheFormula) {
  SmallRun run(muon_shape(), layout_of(muon_shape(), 4));
  Trainer& trainer = run.trainer();
  std::map<std::string, Matrix> momenta;
  for (int64_t step = 0; step < 3; ++step) {
    const StepStats gradient = run.compute(step);
    std::map<std::string, Matrix> expected;
    for (const ParameterInfo& info : trainer.weights().table().entries()) {
      if (!is_muons(info)) continue;
      const Matrix g = load_matrix(info.in(trainer.gradients().total()));
      Matrix& m = momenta.try_emplace(stored_name(Architecture::gpt2, info), g.rows, g.columns).first->second;
      m = mixed(0.95, m, 1, g);
      expected[stored_name(Architecture::gpt2, info)] =
          mixed(1 - 0.1 * 0.1, load_matrix(info.in(trainer.weights().master())),
                -0.1 * 0.2 * std::sqrt(std::max(g.rows, g.columns)), newton_schulz(mixed(0.95, m, 1, g)));
    }
    ASSERT_EQ(expected.size(), 16);
    trainer.apply(gradient, step, 0.1);
    for (const ParameterInfo& info : trainer.weights().table().entries()) {
      if (!is_muons(info)) continue;
      const Matrix actual = load_matrix(info.in(trainer.weights().master()));
      EXPECT_EQ(compare(actual.values, expected[stored_name(Architecture::gpt2, info)].values, 1e-4).failure,
                "")
          << stored_name(Architecture::gpt2, info);
    }
  }
}

TEST(Muon, LeavesEmbeddingsAndVectorsToAdamW) {
  StepConfig shape = muon_shape();
  SmallRun run(shape, layout_of(shape, 4));
  shape.update.algorithm = Algorithm::adamw;
  SmallRun plain(shape, layout_of(shape, 4));
  const std::vector<float> with = run.train(1);
  const std::vector<float> without = plain.train(1);
  for (const ParameterInfo& info : run.trainer().weights().table().entries()) {
    EXPECT_EQ(std::equal(&with[info.offset], &with[info.offset + info.count()], &without[info.offset]),
              !is_muons(info))
        << stored_name(Architecture::gpt2, info);
  }
}

TEST(Muon, ThreadsChangeNoBit) {
  for (const Precision precision : {Precision::fp32, Precision::int16, Precision::bf16, Precision::int8}) {
    const auto weights_on = [&](int threads) {
      return SmallRun(muon_shape(), layout_of(muon_shape(), 4), {.threads = threads, .precision = precision})
          .train(2);
    };
    EXPECT_EQ(weights_on(1), weights_on(3)) << name_of(precision);
  }
}

// Wider, and with a larger square, than any that the model's width would suggest.
TEST(Muon, TakesItsMatricesAndScratchFromTheTable) {
  ParameterTable table(small_shape().model);
  table.add_linear({.role = ParameterRole::mlp_up, .in = 40, .out = 200});
  table.add_linear({.role = ParameterRole::mlp_down, .in = 64, .out = 50});
  table.close_group();
  RehearsalBackend backend(cpu::traits({.precision = Precision::fp32}));
  SingleProcess alone;
  const Muon muon(backend, {alone, alone}, table, {}, {});
  EXPECT_EQ(muon.bytes(), 4 * 2 * (round_up(40 * 200, 128) + round_up(50 * 50, 128)));
}

}  // namespace
}  // namespace gptsmith::test
