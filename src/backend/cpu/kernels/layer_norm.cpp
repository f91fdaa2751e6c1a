// LayerNorm and RMSNorm.
#include <cmath>

#include "backend/cpu/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

// Maps a row's values to mean 0 and variance 1.
struct Normalizer {
  Floats mean;
  Floats inverse_deviation;

  HWY_INLINE Floats operator()(Floats values) const { return (values - mean) * inverse_deviation; }
};

// Two passes, because E[x^2] - E[x]^2 cancels badly. The second finds the row in the first-level cache.
HWY_INLINE Normalizer normalizer_of(ConstRow row, int64_t columns, float epsilon, NormKind kind) {
  const auto width = static_cast<float>(columns);
  Floats sum = zeros();
  if (kind == NormKind::layer)
    for_each_vector(columns, [&](SimdLanes at) GPTSMITH_INLINE { sum += at.read(row); });
  const Floats mean = splat(sum_of(sum) / width);
  Floats squares = zeros();
  for_each_vector(columns, [&](SimdLanes at) GPTSMITH_INLINE {
    const Floats centred = at.pad(at.read(row) - mean);
    squares += centred * centred;
  });
  return {mean, splat(1 / std::sqrt(sum_of(squares) / width + epsilon))};
}

// With n the normalized input and g = d_out gain:
//   d_input = (g - mean(g) - n mean(g n)) / deviation        d_gain += d_out n        d_bias += d_out
// RMSNorm has no mean(g).
void layer_norm_backward_row(const LayerNormBackward& op, int64_t row, Row d_gain, Row d_bias) {
  const int64_t width = op.input.columns;
  const ConstRow input = row_at(op.input, row);
  const ConstRow d_out = row_at(op.d_out, row);
  const Row d_input = row_at(op.d_input, row);
  const ConstRow gain = op.gain;
  const Normalizer normalize = normalizer_of(input, width, op.epsilon, op.kind);

  const bool is_centred = op.kind == NormKind::layer;
  Floats sum = zeros();
  Floats correlation = zeros();
  for_each_vector(width, [&](SimdLanes at) GPTSMITH_INLINE {
    const Floats gradient = at.read(d_out);
    const Floats product = gradient * normalize(at.read(input));
    sum += gradient * at.read(gain);
    correlation += product * at.read(gain);
    at.write(d_gain, at.read(d_gain) + product);
    if (is_centred) at.write(d_bias, at.read(d_bias) + gradient);
  });

  const Floats mean = splat(is_centred ? sum_of(sum) / static_cast<float>(width) : 0);
  const Floats mean_correlation = splat(sum_of(correlation) / static_cast<float>(width));
  const bool accumulate = op.write_input == Write::accumulate;
  for_each_vector(width, [&](SimdLanes at) GPTSMITH_INLINE {
    const Floats centred = hn::MulSub(at.read(d_out), at.read(gain), mean);
    const Floats projected = hn::NegMulAdd(normalize(at.read(input)), mean_correlation, centred);
    at.write(d_input,
             hn::MulAdd(projected, normalize.inverse_deviation, accumulate ? at.read(d_input) : zeros()));
  });
}

}  // namespace

void run(Context& context, const LayerNorm& op) {
  for_each_row(context, op.input, [&](int64_t row) {
    const int64_t width = op.input.columns;
    const ConstRow input = row_at(op.input, row);
    const Row out = row_at(op.out, row);
    const ConstRow gain = op.gain;
    const ConstRow bias = op.bias;
    const bool has_bias = op.kind == NormKind::layer;
    const Normalizer normalize = normalizer_of(input, width, op.epsilon, op.kind);
    for_each_vector(width, [&](SimdLanes at) GPTSMITH_INLINE {
      at.write(out, hn::MulAdd(normalize(at.read(input)), at.read(gain), has_bias ? at.read(bias) : zeros()));
    });
  });
}

void run(Context& context, const LayerNormBackward& op) {
  const int64_t width = op.input.columns;
  const Tensor gain_parts = context.take(divide_up(op.input.rows, kRowGroup), width);
  const Tensor bias_parts = context.take(gain_parts.rows, width);
  for_each_range(context, op.input.rows, kRowGroup, [&](int64_t first, int64_t count) {
    const Row d_gain = row_at(gain_parts, first / kRowGroup);
    const Row d_bias = row_at(bias_parts, first / kRowGroup);
    fill(d_gain.as<float>(), width, 0.0F);
    fill(d_bias.as<float>(), width, 0.0F);
    for (int64_t row = first; row < first + count; ++row) layer_norm_backward_row(op, row, d_gain, d_bias);
  });
  if (op.d_gain) sum_rows(context, gain_parts, op.d_gain, op.write);
  if (op.d_bias) sum_rows(context, bias_parts, op.d_bias, op.write);
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
