// Usage: standalone_suite PATHS AUTO [PATH...]
//
// Checks that the processor's code paths are PATHS (the best first, between commas) and that `auto` trains in
// the precision AUTO. Then it tests each further PATH in every precision, and exits 1 if anything failed. It
// needs no test framework, so it is quick to cross-build and to run under an emulator.
#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "backend/cpu/code_paths.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/tile_case.h"
#include "support/operation_suite.h"

namespace gptsmith {
namespace {

bool chooses(std::string_view expected_paths, std::string_view expected_precision) {
  const std::string paths = fmt::format("{}", fmt::join(cpu::available_kernels(), ","));
  const std::string_view training = name_of(cpu::make_backend({.trains = true})->describe().precision);
  const std::string_view scoring = name_of(cpu::make_backend({.trains = false})->describe().precision);
  const bool passed = paths == expected_paths && training == expected_precision && scoring == "fp32";
  fmt::print("{}: auto trains in {} and scores in {}, {}\n", paths, training, scoring,
             passed ? "as expected" : "which is WRONG");
  return passed;
}

int64_t count_wrong_tiles(const cpu::MicroKernel& kernel) {
  using enum cpu::TileCase::Previous;
  int64_t wrong = 0;
  for (int64_t words = cpu::kGranuleWords; words <= words_per_block(kernel.encoding);
       words += cpu::kGranuleWords) {
    for (int64_t variant = 0; variant < cpu::TileCase::kVariants; ++variant) {
      const cpu::TileCase tile(kernel, {words, std::array{apart, one_row, in_place}[variant % 3], variant});
      run_tile(kernel, tile.job());
      wrong += tile.sums() == tile.expected() ? 0 : 1;
    }
  }
  return wrong;
}

bool passes(const std::string& kernels) {
  bool passed = true;
  for (const Precision precision : {Precision::fp32, Precision::int16, Precision::bf16, Precision::int8}) {
    const auto results =
        test::run_operation_suite(*cpu::make_backend({2, precision, kernels}), {.small_shapes = true});
    std::string failures = test::describe_failures(results);
    const cpu::CodePath& path = *std::ranges::find(cpu::code_paths(), kernels, &cpu::CodePath::name);
    if (const int64_t wrong = count_wrong_tiles(path.configuration(precision, 1).coarse_kernel); wrong > 0)
      failures += fmt::format("{} tiles are wrong", wrong);
    fmt::print("{} in {}: {} cases, {}\n", kernels, name_of(precision), results.size(),
               failures.empty() ? "all passed" : failures);
    passed = passed && failures.empty();
  }
  return passed;
}

}  // namespace
}  // namespace gptsmith

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: standalone_suite PATHS AUTO [PATH...]");
  bool passed = gptsmith::chooses(argv[1], argv[2]);
  for (const char* kernels : std::span(argv, argc).subspan(3)) passed = gptsmith::passes(kernels) && passed;
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
