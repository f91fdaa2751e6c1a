// Rotary positions, and the norm of each head that may come before them.
#include <cmath>

#include "backend/cpu/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats inverse_rms(ConstRow head, int64_t size, float epsilon) {
  Floats squares = zeros();
  for_each_vector(size, [&](SimdLanes at)
                            GPTSMITH_INLINE { squares = hn::MulAdd(at.read(head), at.read(head), squares); });
  return splat(1 / std::sqrt(sum_of(squares) / static_cast<float>(size) + epsilon));
}

// A direction of -1 turns back, which is the backward pass. value_at(lanes, offset) gives the input.
template <typename ValueAt>
HWY_INLINE void turn_head(ConstRow angles, int64_t half, float direction, Row out, const ValueAt& value_at) {
  for_each_vector(half, [&](SimdLanes at) GPTSMITH_INLINE {
    const Floats cosine = at.read(angles);
    const Floats sine = at.read(angles.from(half)) * splat(direction);
    const Floats a = value_at(at, 0);
    const Floats b = value_at(at, half);
    at.write(out, hn::NegMulAdd(b, sine, a * cosine));
    at.write(out.from(half), hn::MulAdd(a, sine, b * cosine));
  });
}

HWY_INLINE void turn_plain_head(ConstRow angles, int64_t half, float direction, ConstRow head, Row out) {
  turn_head(angles, half, direction, out,
            [&](SimdLanes at, int64_t offset) GPTSMITH_INLINE { return at.read(head.from(offset)); });
}

// With n the normalized head and g = gradient gain:
//   gradient = (g - n mean(g n)) / rms        d_gain += gradient n
void head_norm_backward(const RotateBackward& op, ConstRow head, ConstRow gain, Row gradient, Row d_gain) {
  const int64_t size = op.table.columns;
  const Floats scale = inverse_rms(head, size, op.epsilon);
  Floats correlation = zeros();
  for_each_vector(size, [&](SimdLanes at) GPTSMITH_INLINE {
    const Floats product = at.read(gradient) * (at.read(head) * scale);
    correlation = hn::MulAdd(product, at.read(gain), correlation);
    at.write(d_gain, at.read(d_gain) + product);
  });
  const Floats mean = splat(sum_of(correlation) / static_cast<float>(size));
  for_each_vector(size, [&](SimdLanes at) GPTSMITH_INLINE {
    at.write(gradient, hn::NegMulAdd(at.read(head) * scale, mean, at.read(gradient) * at.read(gain)) * scale);
  });
}

}  // namespace

void run(Context& context, const RotaryTable& op) {
  const int64_t half = op.frequencies.columns;
  for_each_row(context, op.out, [&](int64_t row) {
    float* out = floats_at(op.out, row);
    for (int64_t pair = 0; pair < half; ++pair) {
      const float angle =
          static_cast<float>(op.positions.as<int32_t>()[row]) * op.frequencies.as<float>()[pair];
      out[pair] = op.scale * std::cos(angle);
      out[half + pair] = op.scale * std::sin(angle);
    }
  });
}

void run(Context& context, const Rotate& op) {
  const int64_t size = op.table.columns;
  const int64_t turned = op.heads + op.kv_heads;
  for_each_row(context, op.qkv, [&](int64_t row) {
    const ConstRow angles = row_at(op.table, row);
    for (int64_t index = 0; index < turned; ++index) {
      const ConstRow head = row_at(op.qkv, row, index * size);
      const Row out = row_at(op.out, row, index * size);
      if (!op.query_gain) {
        turn_plain_head(angles, size / 2, 1, head, out);
        continue;
      }
      const ConstRow gain = index < op.heads ? op.query_gain : op.key_gain;
      const Floats scale = inverse_rms(head, size, op.epsilon);
      turn_head(angles, size / 2, 1, out, [&](SimdLanes at, int64_t offset) GPTSMITH_INLINE {
        return at.read(head.from(offset)) * scale * at.read(gain.from(offset));
      });
    }
    if (op.out.data != op.qkv.data)
      copy_row(row_at(op.qkv, row, turned * size), row_at(op.out, row, turned * size), op.kv_heads * size);
  });
}

void run(Context& context, const RotateBackward& op) {
  const int64_t size = op.table.columns;
  // Of the two gains' gradients, side by side.
  const Tensor parts = context.take(op.query_gain ? divide_up(op.d_qkv.rows, kRowGroup) : 0, 2 * size);
  for_each_range(context, op.d_qkv.rows, kRowGroup, [&](int64_t first, int64_t count) {
    if (parts) fill(floats_at(parts, first / kRowGroup), parts.columns, 0);
    for (int64_t row = first; row < first + count; ++row) {
      for (int64_t index = 0; index < op.heads + op.kv_heads; ++index) {
        const Row gradient = row_at(op.d_qkv, row, index * size);
        turn_plain_head(row_at(op.table, row), size / 2, -1, gradient, gradient);
        if (!parts) continue;
        const bool is_query = index < op.heads;
        head_norm_backward(op, row_at(op.qkv, row, index * size), is_query ? op.query_gain : op.key_gain,
                           gradient, row_at(parts, first / kRowGroup, is_query ? 0 : size));
      }
    }
  });
  if (!op.d_query_gain) return;
  sum_rows(context, parts.slice_columns(0, size), op.d_query_gain, op.write);
  sum_rows(context, parts.slice_columns(size, size), op.d_key_gain, op.write);
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
