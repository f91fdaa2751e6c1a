// Shapes: N tokens, C channels, a sample of P tokens.
#include "train/sampled_objective.h"

#include <algorithm>

namespace gptsmith {
namespace {

// Each target's column in the sample, as HeadLoss wants it.
std::vector<int32_t> columns_of(std::vector<int32_t> targets, const std::vector<int32_t>& sample) {
  for (int32_t& target : targets) {
    if (target == kIgnoredTarget) continue;
    const auto found = std::ranges::lower_bound(sample, target);
    target = static_cast<int32_t>((found != sample.end() && *found == target ? found : sample.end()) -
                                  sample.begin());
  }
  return targets;
}

// Any row of the head serves for a target that is ignored, since its gradient is zero.
std::vector<int32_t> head_rows_of(std::vector<int32_t> targets) {
  std::ranges::replace(targets, kIgnoredTarget, 0);
  return targets;
}

// The forward pass up to HeadLoss.
struct SampledHead {
  SampledHead(Pass& pass, const ObjectiveInput& input, const TokenSample& sample)
      : table(pass.weight(input.head.table())) {
    Backend& backend = pass.context().backend;
    Arena& arena = pass.context().arena;
    const int64_t size = std::ssize(sample.tokens);
    tokens = upload_indices(backend, arena, sample.tokens, 0);
    targets = upload_indices(backend, arena, head_rows_of(input.batch->targets), 0);
    columns = upload_indices(backend, arena, columns_of(input.batch->targets, sample.tokens), 0);
    log_weights = arena.take(DType::f32, 1, size);
    backend.upload(sample.log_weights.data(), log_weights);
    rows = arena.take(table.dtype, size, table.columns);
    target_logits = arena.take(DType::f32, input.hidden.rows, 1);
    logits = arena.take(input.hidden.dtype, std::min(input.hidden.rows, input.chunk_rows), size);
    pass.run(GatherRows{.input = table, .indices = tokens, .out = rows});
    pass.run(DotRows{.input = input.hidden, .rows = table, .indices = targets, .out = target_logits});
    loss = {.hidden = input.hidden,
            .token_table = rows,
            .vocab = size,
            .targets = columns,
            .logits = logits,
            .losses = input.losses,
            .sample = {.log_weights = log_weights, .target_logits = target_logits}};
  }

  ConstTensor table;     // [V, C]
  Buffer tokens;         // [P, 1]
  Buffer targets;        // [N, 1]
  Buffer columns;        // [N, 1]
  Buffer log_weights;    // [1, P]
  Buffer rows;           // [P, C]
  Buffer target_logits;  // [N, 1]
  Buffer logits;         // [chunk, P]
  HeadLoss loss;
};

}  // namespace

void SampledObjective::measure(Pass& pass, const ObjectiveInput& input) const {
  pass.run(SampledHead(pass, input, sampler_.draw(input.step)).loss);
}

// The sample's part of the gradients comes from HeadLoss. A target's logit is hidden . table[target], which
// gives the rest.
Buffer SampledObjective::differentiate(Pass& pass, const ObjectiveInput& input) const {
  Arena& arena = pass.context().arena;
  Buffer d_hidden = pass.take(input.hidden.columns);
  SampledHead head(pass, input, sampler_.draw(input.step));
  const Tensor d_table = pass.gradient(input.head.table());
  const Buffer d_rows = d_table ? arena.take(DType::f32, head.rows.rows, head.rows.columns) : Buffer();
  const Buffer d_target_logits = arena.take(DType::f32, input.hidden.rows, 1);
  head.loss.scale = input.scale;
  head.loss.d_hidden = d_hidden;
  head.loss.d_token_table = d_rows;
  head.loss.allows_int8 = pass.int8_forward();
  head.loss.sample.d_target_logits = d_target_logits;
  pass.run(head.loss);
  head.logits.reset();
  pass.run(MixRows{head.table, head.targets, d_target_logits, d_hidden, d_hidden});
  if (!d_table) return d_hidden;

  const auto add_to_table = [&](const ConstTensor& tokens, const ConstTensor& rows) {
    pass.run(EmbedBackward{.tokens = tokens, .positions = tokens, .d_out = rows, .d_token_table = d_table});
  };
  const Buffer d_target_rows = pass.take(input.hidden.columns);
  pass.run(MixRows{.rows = input.hidden, .weights = d_target_logits, .out = d_target_rows});
  if (pass.write() == Write::overwrite) pass.run(Zero{.target = d_table});
  add_to_table(head.tokens, d_rows);
  add_to_table(head.targets, d_target_rows);
  return d_hidden;
}

}  // namespace gptsmith
