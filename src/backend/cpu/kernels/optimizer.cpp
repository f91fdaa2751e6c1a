// The passes over all the parameters that end a step.
#include <array>
#include <cmath>
#include <numeric>

#include "backend/cpu/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

// The draws for the moments of the elements from `first` on. The first moment's lies in the low half of a
// SIMD lane.
HWY_INLINE Ints rounding_noise(const RandomStream& stream, int64_t first) {
  std::array<uint64_t, kSimdLanes / 2> words{};
  for (int64_t i = 0; i < kSimdLanes / 2; ++i) words[i] = stream.bits(first / 2 + i);
  std::array<int32_t, kSimdLanes> noise{};
  std::memcpy(noise.data(), words.data(), sizeof noise);
  return hn::LoadU(kInts, noise.data());
}

HWY_INLINE void store_stochastically(Floats values, Ints noise, uint16_t* target) {
  store_high_halves(round_to_bf16(values, hn::And(noise, hn::Set(kInts, 0xFFFF))), target);
}

HWY_INLINE bool is_zero_granule(const float* values) {
  Ints bits = hn::Zero(kInts);
  for (int64_t i = 0; i < kUpdateGranule; i += kSimdLanes) bits = hn::Or(bits, bits_of(load(values + i)));
  return hn::AllTrue(kInts, hn::ShiftLeft<1>(bits) == hn::Zero(kInts));  // Whatever the signs.
}

// The loop uses locals only, so that the compiler need not read `op` again after each store.
void update_stretch(const AdamW& op, int64_t first, int64_t length) {
  float* const weights = op.weights.as<float>();
  const float* const gradients = op.gradients.as<float>();
  const Row first_moment = op.first_moment;
  const Row second_moment(op.second_moment.data, first_moment.dtype);
  const RandomStream rounding = op.rounding;
  const int64_t first_index = op.first_index;
  const Floats gradient_scale = splat(op.gradient_scale);
  const Floats beta1 = splat(op.beta1);
  const Floats beta2 = splat(op.beta2);
  const Floats rest1 = splat(1 - op.beta1);
  const Floats rest2 = splat(1 - op.beta2);
  const Floats epsilon = splat(op.epsilon);
  const Floats corrected_rate = splat(op.rate / op.correction1);
  const Floats root_correction = splat(1 / std::sqrt(op.correction2));
  const Floats shrink = splat(1 - op.rate * op.decay);
  for (SimdLanes at{.first = first}; at.first < first + length; at.first += kSimdLanes) {
    const Floats gradient = load(gradients + at.first) * gradient_scale;
    const Floats mean = hn::MulAdd(beta1, at.read(first_moment), rest1 * gradient);
    const Floats square = hn::MulAdd(beta2, at.read(second_moment), rest2 * gradient * gradient);
    const Floats direction = mean / hn::MulAdd(hn::Sqrt(square), root_correction, epsilon);
    store(hn::NegMulAdd(corrected_rate, direction, load(weights + at.first) * shrink), weights + at.first);
    if (first_moment.dtype == DType::f32) {
      at.write(first_moment, mean);
      at.write(second_moment, square);
    } else {
      const Ints noise = rounding_noise(rounding, first_index + at.first);
      store_stochastically(mean, noise, first_moment.as<uint16_t>() + at.first);
      store_stochastically(square, hn::ShiftRight<16>(noise), second_moment.as<uint16_t>() + at.first);
    }
  }
  if (op.low_precision_copy)
    copy_row(op.weights.slice(first, length), op.low_precision_copy.slice(first, length), length);
}

}  // namespace

void run(Context& context, const AdamW& op) {
  for_each_stretch(context, op.weights, [&](int64_t first, int64_t length) {
    if (!op.is_lazy) return update_stretch(op, first, length);
    for (int64_t granule = first; granule < first + length; granule += kUpdateGranule) {
      if (!is_zero_granule(op.gradients.as<float>() + granule)) update_stretch(op, granule, kUpdateGranule);
    }
  });
}

// The squares are summed in ranges of one length, so that threads do not affect their order.
void run(Context& context, const Normalize& op) {
  constexpr int64_t kRange = 16 * kKiB;
  const Tensor parts = context.take(1, divide_up(op.input.count(), kRange));
  for_each_range(context, op.input.count(), kRange, [&](int64_t first, int64_t length) {
    const ConstRow values = op.input.slice(first, length);
    Floats squares = zeros();
    for_each_vector(length, [&](SimdLanes at) GPTSMITH_INLINE {
      squares = hn::MulAdd(at.read(values), at.read(values), squares);
    });
    parts.as<float>()[first / kRange] = sum_of(squares);
  });
  for_each_stretch(context, op.input, [&](int64_t first, int64_t length) {
    const double squares = std::accumulate(parts.as<float>(), parts.as<float>() + parts.count(), 0.0);
    const auto factor = static_cast<float>(1 / (std::sqrt(squares) + kNormalizeEpsilon));
    scale_row(op.input.slice(first, length), factor, op.out.slice(first, length), length);
  });
}

void run(Context& context, const Summarize& op) {
  for_each_row(context, op.values, [&](int64_t row) {
    const float* values = floats_at(op.values, row);
    // Two sums, so that the latency of a multiply-add does not hold the loads back.
    Floats even_squares = zeros();
    Floats odd_squares = zeros();
    Ints checksum = hn::Zero(kInts);
    for (int64_t i = 0; i < kSummaryBlock; i += 2 * kSimdLanes) {
      const Floats even = load(values + i);
      const Floats odd = load(values + i + kSimdLanes);
      even_squares = hn::MulAdd(even, even, even_squares);
      odd_squares = hn::MulAdd(odd, odd, odd_squares);
      checksum += bits_of(even) + bits_of(odd);
    }
    const hn::ScalableTag<uint32_t> wrapping;
    op.sum_squares.as<float>()[row] = sum_of(even_squares + odd_squares);
    op.checksums.as<uint32_t>()[row] = hn::GetLane(hn::SumOfLanes(wrapping, hn::BitCast(wrapping, checksum)));
  });
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
