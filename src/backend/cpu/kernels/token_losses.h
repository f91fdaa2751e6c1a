// From one token's logits to its loss, and for training to their gradient, which takes their place.
#pragma once

#include "backend/cpu/kernels/vectors.h"
#include "ops/operations.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {

// The one large entry of a token's d_logits. It is taken out of the row, to be applied in fp32.
struct ExactEntry {
  int32_t column = 0;
  float gradient = 0;
};

// All write op.losses[token].
ExactEntry score_token(const HeadLoss& op, int64_t token, const Tensor& logits);
// The logits have their weights added. Returns the gradient of the target's logit.
float score_sampled_token(const HeadLoss& op, int64_t token, const Tensor& logits, float target_logit);
// It spoils the teacher's logits.
ExactEntry distil_token(const HeadLoss& op, int64_t token, const Tensor& logits,
                        const Tensor& teacher_logits);

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
