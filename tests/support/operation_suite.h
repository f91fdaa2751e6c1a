// One suite that holds any back end to the contracts in ops/operations.h. It needs no test framework.
//
// Each case runs on the back end and on the fp64 reference. Outputs and the workspace start as NaN, the
// workspace is exactly what the traits report, every buffer lies between guard bytes, and inputs must come
// back unchanged.
#pragma once

#include <string>
#include <vector>

#include "ops/backend.h"

namespace gptsmith::test {

struct SuiteOptions {
  bool small_shapes = false;  // Leaves out the larger cases, for emulators.
  bool wide_shapes = false;   // Adds products and rows wider than one block of a GPU takes.
  std::string filter;         // Runs only the cases whose name contains this.
  bool misaligned = false;    // Starts each tensor one element past an aligned address.
  bool digests_only = false;  // Leaves out the reference, which takes most of the time.
};

struct CaseResult {
  std::string name;     // The operation and its shapes, such as "Linear 7x33x17 residual".
  std::string failure;  // Empty if the case passed.
  double error = 0;     // The worst relative L2 error among its outputs.
  uint64_t digest = 0;  // Of the outputs' bits: equal whatever the threads, order of work or addresses.
};

// The bar is 1e-5 in fp32. It is 1e-2 for bf16 outputs, and for matrix products it follows
// backend.describe().precision: 1e-3 in int16 and tf32, 1e-2 in bf16.
// The back end is left without a workspace.
std::vector<CaseResult> run_operation_suite(Backend& backend, const SuiteOptions& options = {});

// One line for each failed case, or for each case whose bits differ. Empty if there is none.
std::string describe_failures(const std::vector<CaseResult>& results);
std::string describe_differences(const std::vector<CaseResult>& first, const std::vector<CaseResult>& second);

}  // namespace gptsmith::test
