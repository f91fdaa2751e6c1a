// The operations in which each element stands alone. Memory bandwidth bounds them all.
#include <array>

#include "backend/cpu/kernels/functions.h"
#include "backend/cpu/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

// The stream's 16-bit draws from number `first` on, one to a SIMD lane.
HWY_INLINE Ints draws_from(const RandomStream& stream, int64_t first) {
  std::array<uint64_t, kSimdLanes / 4 + 1> words{};
  const int64_t count = divide_up(first % 4 + kSimdLanes, 4);
  for (int64_t i = 0; i < count; ++i) words[i] = stream.bits(first / 4 + i);
  std::array<uint16_t, 4 * words.size()> draws{};
  std::memcpy(draws.data(), words.data(), sizeof words);
  return hn::PromoteTo(kInts, hn::LoadU(kHalves, draws.data() + first % 4));
}

}  // namespace

void run(Context& context, const Gelu& op) {
  for_each_stretch(context, op.out, [&](int64_t first, int64_t length) {
    apply_gelu(op.input.slice(first, length), op.out.slice(first, length), length);
  });
}

void run(Context& context, const GeluBackward& op) {
  for_each_stretch(context, op.gradient, [&](int64_t first, int64_t length) {
    const Tensor gradient = op.gradient.slice(first, length);
    multiply_by_gelu_slope(gradient, op.input.slice(first, length), gradient, length);
  });
}

void run(Context& context, const SwiGlu& op) {
  for_each_row(context, op.out, [&](int64_t row) {
    const ConstRow gates = row_at(op.input, row);
    const ConstRow ups = gates.from(op.out.columns);
    const Row out = row_at(op.out, row);
    for_each_vector(op.out.columns, [&](SimdLanes at) GPTSMITH_INLINE {
      const Floats gate = at.read(gates);
      at.write(out, gate * sigmoid(gate) * at.read(ups));
    });
  });
}

// With s = sigmoid(gate):  d_up = d_out gate s        d_gate = d_out up s (1 + gate (1 - s))
void run(Context& context, const SwiGluBackward& op) {
  for_each_row(context, op.d_out, [&](int64_t row) {
    const ConstRow gates = row_at(op.input, row);
    const ConstRow ups = gates.from(op.d_out.columns);
    const ConstRow d_out = row_at(op.d_out, row);
    const Row d_gates = row_at(op.d_input, row);
    const Row d_ups = d_gates.from(op.d_out.columns);
    for_each_vector(op.d_out.columns, [&](SimdLanes at) GPTSMITH_INLINE {
      const Floats gate = at.read(gates);
      const Floats opening = sigmoid(gate);
      const Floats passed = at.read(d_out) * opening;
      at.write(d_gates, passed * at.read(ups) * hn::MulAdd(gate, splat(1) - opening, splat(1)));
      at.write(d_ups, passed * gate);
    });
  });
}

void run(Context& context, const Dropout& op) {
  for_each_stretch(context, op.out, [&](int64_t first, int64_t length) {
    const ConstRow input = op.input.slice(first, length);
    const ConstRow residual = op.residual ? op.residual.slice(first, length) : ConstTensor{};
    const Row out = op.out.slice(first, length);
    const Ints threshold = hn::Set(kInts, static_cast<int32_t>(op.threshold()));
    const Floats gain = splat(1 / (1 - op.rate));
    for_each_vector(length, [&](SimdLanes at) GPTSMITH_INLINE {
      const auto dropped = draws_from(op.stream, op.first_index + first + at.first) < threshold;
      const Floats kept = hn::IfThenZeroElse(hn::RebindMask(kFloats, dropped), at.read(input) * gain);
      at.write(out, op.residual ? at.read(residual) + kept : kept);
    });
  });
}

void run(Context& context, const Blend& op) {
  for_each_stretch(context, op.target, [&](int64_t first, int64_t length) {
    const ConstRow source = op.source.slice(first, length);
    const Tensor target = op.target.slice(first, length);
    const Floats keep = splat(op.keep);
    const Floats weight = splat(op.weight);
    for_each_vector(length, [&](SimdLanes at) GPTSMITH_INLINE {
      at.write(target, keep * at.read(target) + weight * at.read(source));
    });
  });
}

void run(Context& context, const Copy& op) {
  for_each_stretch(context, op.target, [&](int64_t first, int64_t length) {
    const ConstRow source = op.source.slice(first, length);
    const Tensor target = op.target.slice(first, length);
    if (source.dtype == target.dtype) {
      std::memcpy(target.data, source.data, static_cast<size_t>(target.bytes()));
    } else {
      copy_row(source, target, length);
    }
  });
}

void run(Context& context, const Zero& op) {
  for_each_stretch(context, op.target, [&](int64_t first, int64_t length) {
    const Tensor target = op.target.slice(first, length);
    std::memset(target.data, 0, static_cast<size_t>(target.bytes()));
  });
}

void sum_rows(const Context& context, const ConstTensor& parts, const Tensor& total, Write write) {
  const int64_t columns = round_up(divide_up(elements_per_task(context, parts.count()), parts.rows), 128);
  for_each_range(context, parts.columns, columns, [&](int64_t first, int64_t length) {
    const Tensor sums = total.slice(first, length);
    if (write == Write::overwrite) fill(sums.as<float>(), length, 0.0F);
    for (int64_t row = 0; row < parts.rows; ++row) add_scaled(row_at(parts, row, first), 1, sums, length);
  });
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
