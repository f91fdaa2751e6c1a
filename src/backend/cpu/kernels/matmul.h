// The matrix product behind every linear layer and the head.
#pragma once

#include "backend/cpu/context.h"
#include "backend/cpu/kernels/packing.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

// out[i][j] (+)= line i of left . line j of right, followed by whichever extras are present.
//
// The sum runs over the blocks of kBlockDepth in order, starting from the old value if it accumulates. So an
// element's bits depend on its two lines alone, and a product may be split at any multiple of kBlockDepth.
struct Product {
  Factor left;
  Factor right;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Tensor out;  // It may be wider than `columns`.
  Write write = Write::overwrite;

  Tensor bias;        // Added to each row.
  Tensor residual;    // Added.
  Tensor gelu_input;  // The result is multiplied by GELU's slope there.
  Tensor activated;   // Receives gelu(out).
};

void multiply(Context& context, const Product& product);

// Applies the extras to the finished sums of out[row][column...] and stores them.
void finish_row(const Product& product, int64_t row, int64_t column, float* sums, int64_t length);

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
