// A row fits in the second-level cache, so only the first pass over it waits for memory.
#include "backend/cpu/kernels/token_losses.h"

#include <cmath>

#include "backend/cpu/kernels/rows.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kRange = 1024;  // In one long fp32 sum, the many small terms would be lost.

float largest_logit(ConstRow logits, int64_t vocab) {
  Floats largest = splat(-kInfinity);
  for_each_vector(vocab, [&](SimdLanes at) GPTSMITH_INLINE {
    largest = hn::Max(largest, at.pad(at.read(logits), -kInfinity));
  });
  return max_of(largest);
}

int32_t first_token_with(ConstRow logits, int64_t vocab, float logit) {
  for (int64_t first = 0; first < vocab; first += kSimdLanes) {
    const SimdLanes at{first, std::min(kSimdLanes, vocab - first)};
    const intptr_t found = hn::FindFirstTrue(kFloats, at.pad(at.read(logits), -kInfinity) == splat(logit));
    if (found >= 0) return static_cast<int32_t>(first + found);
  }
  return 0;  // The logits are NaN.
}

// Replaces each logit by exp(logit - largest), and returns their sum.
float exponentiate(Row logits, int64_t vocab, float largest) {
  double total = 0;
  for (int64_t first = 0; first < vocab; first += kRange) {
    const Row range = logits.from(first);
    Floats sum = zeros();
    for_each_vector(std::min(kRange, vocab - first), [&](SimdLanes at) GPTSMITH_INLINE {
      const Floats power = at.pad(power_of_two((at.read(range) - splat(largest)) * splat(kLog2E)));
      at.write(range, power);
      sum += power;
    });
    total += sum_of(sum);
  }
  return static_cast<float>(total);
}

}  // namespace

ExactEntry score_token(const HeadLoss& op, int64_t token, const Tensor& logits) {
  const float largest = largest_logit(logits, op.vocab);
  if (op.predictions) op.predictions.as<int32_t>()[token] = first_token_with(logits, op.vocab, largest);
  const int32_t target = op.targets.as<int32_t>()[token];
  if (target == kIgnoredTarget) {
    op.losses.as<float>()[token] = 0;
    std::memset(logits.data, 0, static_cast<size_t>(logits.bytes()));
    return {};
  }
  const float scale = op.weights ? op.scale * op.weights.as<float>()[token] : op.scale;
  const float margin = value_at(logits, target) - largest;
  SimdLanes{target, 1}.write(logits, splat(-kInfinity));
  const float others = exponentiate(logits, op.vocab, largest);
  const float total = others + std::exp(margin);
  op.losses.as<float>()[token] = margin == 0 ? std::log1p(others) : std::log(total) - margin;
  if (op.d_hidden) {
    const Floats factor = splat(scale / total);
    for_each_vector(op.vocab,
                    [&](SimdLanes at) GPTSMITH_INLINE { at.write(logits, at.read(logits) * factor); });
  }
  return {target, -scale * others / total};
}

float score_sampled_token(const HeadLoss& op, int64_t token, const Tensor& logits, float target_logit) {
  const int32_t target = op.targets.as<int32_t>()[token];
  if (target < op.vocab) SimdLanes{target, 1}.write(logits, splat(-kInfinity));
  const float largest = std::max(largest_logit(logits, op.vocab), target_logit);
  const float margin = target_logit - largest;
  const float others = exponentiate(logits, op.vocab, largest);
  const float total = others + std::exp(margin);
  op.losses.as<float>()[token] = margin == 0 ? std::log1p(others) : std::log(total) - margin;
  if (op.d_hidden) scale_row(logits, op.scale / total, logits, op.vocab);
  return -op.scale * others / total;
}

// With p the teacher's softmax and q the model's:  loss = sum(p (log p - log q))      d_logits = scale (q -
// p)
ExactEntry distil_token(const HeadLoss& op, int64_t token, const Tensor& logits,
                        const Tensor& teacher_logits) {
  const Floats largest = splat(largest_logit(logits, op.vocab));
  const Floats teachers_largest = splat(largest_logit(teacher_logits, op.vocab));
  double total = 0;
  double teachers_total = 0;
  double gaps = 0;
  for (int64_t first = 0; first < op.vocab; first += kRange) {
    const Row own = Row(logits).from(first);
    const Row teachers = Row(teacher_logits).from(first);
    Floats sum = zeros();
    Floats teachers_sum = zeros();
    Floats gap = zeros();
    for_each_vector(std::min(kRange, op.vocab - first), [&](SimdLanes at) GPTSMITH_INLINE {
      const Floats logit = at.pad(at.read(own) - largest);
      const Floats teachers_logit = at.pad(at.read(teachers) - teachers_largest);
      const Floats q = at.pad(power_of_two(logit * splat(kLog2E)));
      const Floats p = at.pad(power_of_two(teachers_logit * splat(kLog2E)));
      at.write(own, q);
      at.write(teachers, p);
      sum += q;
      teachers_sum += p;
      gap = hn::MulAdd(p, teachers_logit - logit, gap);
    });
    total += sum_of(sum);
    teachers_total += sum_of(teachers_sum);
    gaps += sum_of(gap);
  }
  op.losses.as<float>()[token] = static_cast<float>(gaps / teachers_total + std::log(total / teachers_total));
  if (!op.d_hidden) return {};

  const Floats share = splat(static_cast<float>(op.scale / total));
  const Floats teachers_share = splat(static_cast<float>(op.scale / teachers_total));
  for_each_vector(op.vocab, [&](SimdLanes at) GPTSMITH_INLINE {
    const Floats gradient = at.read(logits) * share - at.read(teacher_logits) * teachers_share;
    at.write(logits, gradient);
    at.write(teacher_logits, hn::Abs(gradient));
  });
  const int32_t strongest =
      first_token_with(teacher_logits, op.vocab, largest_logit(teacher_logits, op.vocab));
  const ExactEntry entry{strongest, value_at(logits, strongest)};
  SimdLanes{strongest, 1}.write(logits, zeros());
  return entry;
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
