// The matrix product behind every linear layer and the head.
#pragma once

#include "backend/cpu/context.h"
#include "backend/cpu/kernels/packing.h"
#include "backend/cpu/ranges.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

// out[i][j] (+)= line i of left . line j of right, followed by whichever extras are present.
//
// The sum runs over the blocks of kBlockDepth in order, starting from the old value or `start`. So an
// element's bits depend on its two lines alone, and a product may be split at any multiple of kBlockDepth.
struct Product {
  Factor left;
  Factor right;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Tensor out;  // It may be wider than `columns`.
  Write write = Write::overwrite;
  Rounding rounding = Rounding::fine;
  ConstTensor packed_right;  // Optional: what pack_right() made of `right`.
  ConstTensor start;         // Optional, if it overwrites: a row of f32 from which each row's sums start.

  // Optional, for integers, and for a factor whose lines are columns: each line's sum over each block, from
  // before rounding. [blocks, lines rounded up to kLineGroup]
  Tensor left_sums;
  Tensor right_sums;

  float scale = 1;       // Multiplies the sum.
  ConstTensor bias;      // Added to each row.
  ConstTensor residual;  // Added, times residual_scale.
  float residual_scale = 1;
  ConstTensor gelu_input;  // The result is multiplied by GELU's slope there.
  Tensor activated;        // Receives gelu(out).
};

void multiply(Context& context, const Product& product);

// Packs the whole right factor into factor_floats() of memory. It reads only the shape and the rounding
// besides.
void pack_right(Context& context, const Product& product, const Tensor& packed);

// The two factors in PackWeight's result, for a layer of that many inputs and outputs. Absent if it is.
template <typename View>
struct PackedWeight {
  PackedWeight(const Context& context, const View& packed, int64_t in, int64_t out) {
    if (!packed) return;
    backward = packed.slice(0, factor_floats(context.micro_kernel(Rounding::coarse).encoding, in, out));
    forward = packed.slice(backward.count(), packed.count() - backward.count());
  }

  View backward;
  View forward;
};

// The same as multiply() for a left factor of rows and a result that is overwritten, with a faster way for
// the few rows of decoding. That way sums in fp32 whatever the precision, and in another order than
// multiply().
void multiply_by_weights(Context& context, const Product& product);

// Applies the extras to the finished sums of a part of the result, and stores them. It may
// change `sums`.
void finish_rows(const Product& product, Range rows, Range columns, float* sums, int64_t stride);

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
