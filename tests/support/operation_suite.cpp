#include "support/operation_suite.h"

#include <algorithm>

#include "core/error.h"
#include "support/cases.h"
#include "support/compare.h"
#include "support/reference_backend.h"

namespace gptsmith::test {
namespace {

double tolerance_of(const Trial::Output& output, Precision precision) {
  if (output.accuracy == Accuracy::exact) return 0;
  if (size_of(output.dtype) == 2) return 1e-2;
  if (output.accuracy == Accuracy::elementwise || precision == Precision::fp32) return 1e-5;
  if (precision == Precision::int8) return 2e-2;
  return precision == Precision::bf16 ? 1e-2 : 1e-3;
}

// FNV-1a, a value at a time. The shift brings the high bits, where a double keeps a float, back down.
uint64_t digest_of(const std::vector<Trial::Output>& outputs) {
  uint64_t digest = 0xCBF29CE484222325ULL;
  for (const Trial::Output& output : outputs) {
    for (const double value : output.values.values) {
      digest = (digest ^ std::bit_cast<uint64_t>(value)) * 0x100000001B3ULL;
      digest ^= digest >> 32;
    }
  }
  return digest;
}

std::vector<Trial::Output> outputs_of(const Case& test_case, Backend& backend, bool misaligned) {
  Trial trial(backend, misaligned);
  test_case.body(trial);
  return trial.finish();
}

void judge(const Case& test_case, Backend& backend, const SuiteOptions& options, CaseResult& result) {
  const auto actual = outputs_of(test_case, backend, options.misaligned);
  result.digest = digest_of(actual);
  if (options.digests_only) return;
  ReferenceBackend reference(backend.traits().activations, backend.traits().matrices);
  const auto expected = outputs_of(test_case, reference, false);
  for (size_t i = 0; i < actual.size(); ++i) {
    const double tolerance = tolerance_of(actual[i], backend.describe().precision);
    const Comparison comparison = compare(actual[i].values.values, expected[i].values.values, tolerance);
    result.error = std::max(result.error, comparison.error);
    if (!comparison.passed()) throw Error("{}: {}", actual[i].name, comparison.failure);
  }
}

}  // namespace

std::vector<CaseResult> run_operation_suite(Backend& backend, const SuiteOptions& options) {
  Cases cases{.small_shapes = options.small_shapes,
              .wide_shapes = options.wide_shapes,
              .takes_frozen_types = backend.traits().host_memory};
  add_row_cases(cases);
  add_product_cases(cases);
  add_attention_cases(cases);
  add_tuning_cases(cases);
  add_sparse_cases(cases);
  add_update_cases(cases);

  std::vector<CaseResult> results;
  for (const Case& test_case : cases.list) {
    if (test_case.name.find(options.filter) == std::string::npos) continue;
    results.push_back({.name = test_case.name});
    try {
      judge(test_case, backend, options, results.back());
    } catch (const std::exception& error) {
      results.back().failure = error.what();
    }
  }
  if (results.empty()) throw Error("no case has '{}' in its name", options.filter);
  return results;
}

std::string describe_failures(const std::vector<CaseResult>& results) {
  std::string lines;
  for (const CaseResult& result : results) {
    if (!result.failure.empty()) lines += fmt::format("{}: {}\n", result.name, result.failure);
  }
  return lines;
}

std::string describe_differences(const std::vector<CaseResult>& first,
                                 const std::vector<CaseResult>& second) {
  if (first.size() != second.size()) return "the runs hold different cases\n";
  std::string lines;
  for (size_t i = 0; i < first.size(); ++i) {
    if (first[i].digest != second[i].digest) lines += first[i].name + ": the bits differ\n";
  }
  return lines;
}

}  // namespace gptsmith::test
