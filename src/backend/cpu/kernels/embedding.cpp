// The operations that pick rows by index.
#include <array>

#include "backend/cpu/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

// Adds each row of d_out to the row of d_table that its index names, if that row is this owner's.
// A row of the table has one owner, who adds to it in the order of the batch.
void scatter_owned(const ConstTensor& indices, const ConstTensor& d_out, const Tensor& d_table, int64_t owner,
                   int64_t owners) {
  for (int64_t row = 0; row < d_out.rows; ++row) {
    const int32_t index = indices.as<int32_t>()[row];
    if (index % owners == owner) add_scaled(row_at(d_out, row), 1, row_at(d_table, index), d_out.columns);
  }
}

}  // namespace

void run(Context& context, const Embed& op) {
  for_each_row(context, op.out, [&](int64_t row) {
    constexpr int64_t kAtOnce = 256;
    std::array<float, kAtOnce> token;     // NOLINT(*-member-init): scratch
    std::array<float, kAtOnce> position;  // NOLINT(*-member-init): scratch
    for (int64_t first = 0; first < op.out.columns; first += kAtOnce) {
      const int64_t length = std::min(kAtOnce, op.out.columns - first);
      copy_row(row_at(op.token_table, op.tokens.as<int32_t>()[row], first), as_row(token.data()), length);
      if (op.position_table) {
        copy_row(row_at(op.position_table, op.positions.as<int32_t>()[row], first), as_row(position.data()),
                 length);
        add_scaled(as_row(position.data()), 1, as_row(token.data()), length);
      }
      copy_row(as_row(token.data()), row_at(op.out, row, first), length);
    }
  });
}

void run(Context& context, const EmbedBackward& op) {
  context.parallel(context.threads(), [&](int64_t owner, int /*thread*/) {
    scatter_owned(op.tokens, op.d_out, op.d_token_table, owner, context.threads());
    if (op.d_position_table)
      scatter_owned(op.positions, op.d_out, op.d_position_table, owner, context.threads());
  });
}

void run(Context& context, const GatherRows& op) {
  for_each_row(context, op.out, [&](int64_t row) {
    const ConstTensor source = op.input.slice_rows(op.indices.as<int32_t>()[row], 1);
    std::memcpy(row_at(op.out, row).data, source.data, static_cast<size_t>(source.bytes()));
  });
}

void run(Context& context, const MixRows& op) {
  const int64_t terms = op.terms();
  for_each_row(context, op.out, [&](int64_t row) {
    const int32_t* const indices = op.indices ? op.indices.as<int32_t>() + row * terms : nullptr;
    const float* const weights = op.weights ? floats_at(op.weights, row) : nullptr;
    const Row out = row_at(op.out, row);
    const ConstRow residual = row_at(op.residual ? op.residual : op.out, row);
    for_each_vector(op.out.columns, [&](SimdLanes at) GPTSMITH_INLINE {
      Floats sum = op.residual ? at.read(residual) : zeros();
      for (int64_t term = 0; term < terms; ++term) {
        sum = hn::MulAdd(splat(weights != nullptr ? weights[term] : 1),
                         at.read(row_at(op.rows, indices != nullptr ? indices[term] : row)), sum);
      }
      at.write(out, sum);
    });
  });
}

void run(Context& context, const DotRows& op) {
  for_each_row(context, op.input, [&](int64_t row) {
    for (int64_t at = row * op.out.columns; at < (row + 1) * op.out.columns; ++at) {
      op.out.as<float>()[at] =
          dot(row_at(op.input, row), row_at(op.rows, op.indices.as<int32_t>()[at]), op.input.columns);
    }
  });
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
