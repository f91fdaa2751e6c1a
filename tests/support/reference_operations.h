// The formulas behind ReferenceBackend. All tensors are in host memory.
#pragma once

#include "ops/operations.h"

namespace gptsmith::test {

void compute_sampled(const HeadLoss& op);  // What compute() does where there is a sample.

void compute(const Embed& op);
void compute(const EmbedBackward& op);
void compute(const LayerNorm& op);
void compute(const LayerNormBackward& op);
void compute(const Linear& op);
void compute(const LinearBackward& op);
void compute(const Gelu& op);
void compute(const GeluBackward& op);
void compute(const LowRankProduct& op);
void compute(const SwiGlu& op);
void compute(const SwiGluBackward& op);
void compute(const Dropout& op);
void compute(const RotaryTable& op);
void compute(const Rotate& op);
void compute(const RotateBackward& op);
void compute(const Attention& op);
void compute(const AttentionBackward& op);
void compute(const CachedAttention& op);
void compute(const Logits& op);
void compute(const HeadLoss& op);
void compute(const GatherRows& op);
void compute(const MixRows& op);
void compute(const DotRows& op);
void compute(const Route& op);
void compute(const RouteBackward& op);
void compute(const Summarize& op);
void compute(const AdamW& op);
void compute(const Multiply& op);
void compute(const Normalize& op);
void compute(const Blend& op);
void compute(const Copy& op);
void compute(const Zero& op);
inline void compute(const PackWeight& /*op*/) {}  // Validation has refused it.

}  // namespace gptsmith::test
