#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/matmul.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

void sum_columns(Context& context, const ConstTensor& matrix, const Tensor& total, Write write) {
  const Context::Scope scope(context);
  const Tensor parts = context.take(divide_up(matrix.rows, kRowGroup), matrix.columns);
  for_each_range(context, matrix.rows, kRowGroup, [&](int64_t first, int64_t count) {
    const Row part = row_at(parts, first / kRowGroup);
    copy_row(row_at(matrix, first), part, matrix.columns);
    for (int64_t row = first + 1; row < first + count; ++row)
      add_scaled(row_at(matrix, row), 1, part, matrix.columns);
  });
  sum_rows(context, parts, total, write);
}

// The weight's lines in the forward product, one for each output, and in the backward one, one for each
// input.
Factor by_output(const ConstTensor& weight, WeightLayout layout) {
  return {weight, layout == WeightLayout::in_out ? Lines::columns : Lines::rows};
}
Factor by_input(const ConstTensor& weight, WeightLayout layout) {
  return {weight, layout == WeightLayout::in_out ? Lines::rows : Lines::columns};
}

// d_weight = input' d_out, or its transpose        d_bias = the column sums of d_out
void find_parameter_gradients(Context& context, const LinearBackward& op) {
  // Packing in integers finds the column sums on its way.
  const Tensor block_sums =
      op.d_bias && context.is_integer(Rounding::coarse)
          ? context.take(divide_up(op.d_out.rows, kBlockDepth), round_up(op.d_out.columns, kLineGroup))
          : Tensor{};
  Product product{.left = {op.input, Lines::columns},
                  .right = {op.d_out, Lines::columns},
                  .rows = op.weight.rows,
                  .columns = op.weight.columns,
                  .depth = op.input.rows,
                  .out = op.d_weight,
                  .write = op.write,
                  .rounding = Rounding::coarse,
                  .right_sums = block_sums};
  if (op.layout == WeightLayout::out_in) {
    std::swap(product.left, product.right);
    std::swap(product.left_sums, product.right_sums);
  }
  multiply(context, product);
  if (block_sums) {
    sum_rows(context, block_sums.slice_columns(0, op.d_out.columns), op.d_bias, op.write);
  } else if (op.d_bias) {
    sum_columns(context, op.d_out, op.d_bias, op.write);
  }
}

}  // namespace

void run(Context& context, const PackWeight& op) {
  if (op.vocab > 0) return pack_token_table(context, op);
  const int64_t in = inputs_of(op.weight, op.layout);
  const int64_t out = outputs_of(op.weight, op.layout);
  const PackedWeight packed(context, op.packed, in, out);
  pack_right(context,
             {.right = by_output(op.weight, op.layout),
              .columns = out,
              .depth = in,
              .rounding = context.forward_rounding(op.allows_int8)},
             packed.forward);
  pack_right(
      context,
      {.right = by_input(op.weight, op.layout), .columns = in, .depth = out, .rounding = Rounding::coarse},
      packed.backward);
}

void run(Context& context, const Linear& op) {
  (op.is_part ? multiply : multiply_by_weights)(
      context, {.left = {op.input, Lines::rows},
                .right = by_output(op.weight, op.layout),
                .rows = op.input.rows,
                .columns = op.out.columns,
                .depth = op.input.columns,
                .out = op.out,
                .rounding = context.forward_rounding(op.allows_int8),
                .packed_right = PackedWeight(context, op.packed, op.input.columns, op.out.columns).forward,
                .bias = op.bias,
                .residual = op.residual,
                .activated = op.activated});
}

// d_input = d_out weight'. It comes last, because it may overwrite the input.
void run(Context& context, const LinearBackward& op) {
  if (op.d_weight) find_parameter_gradients(context, op);
  if (!op.d_input) return;
  multiply(context,
           {.left = {op.d_out, Lines::rows},
            .right = by_input(op.weight, op.layout),
            .rows = op.input.rows,
            .columns = op.input.columns,
            .depth = op.d_out.columns,
            .out = op.d_input,
            .rounding = Rounding::coarse,
            .packed_right = PackedWeight(context, op.packed, op.input.columns, op.d_out.columns).backward,
            .gelu_input = op.gelu_input});
}

void run(Context& context, const Multiply& op) {
  multiply(context, {.left = {op.left, op.transpose_left ? Lines::columns : Lines::rows},
                     .right = {op.right, op.transpose_right ? Lines::rows : Lines::columns},
                     .rows = op.out.rows,
                     .columns = op.out.columns,
                     .depth = op.depth(),
                     .out = op.out,
                     .scale = op.scale,
                     .residual = op.addend,
                     .residual_scale = op.addend_scale});
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
