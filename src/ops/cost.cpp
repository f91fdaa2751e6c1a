#include "ops/cost.h"

#include <array>

namespace gptsmith {
namespace {

template <typename... Tensors>
double traffic(const Tensors&... tensors) {
  return (static_cast<double>(tensors.bytes()) + ...);
}

double product_flops(int64_t rows, int64_t depth, int64_t columns) {
  return 2.0 * static_cast<double>(rows) * static_cast<double>(depth) * static_cast<double>(columns);
}

// Of the two products, q k' and p v.
double attention_flops(const Sequences& sequences, int64_t width) {
  double pairs = 0;
  for (const Sequence& sequence : sequences.on_host) {
    pairs += sequence.length * (sequence.prefix_length + (sequence.length + 1) / 2.0);
  }
  return 4 * pairs * static_cast<double>(width);
}

Cost measure(const Embed& op) { return {.bytes = 3 * traffic(op.out)}; }
Cost measure(const EmbedBackward& op) { return {.bytes = 5 * traffic(op.d_out)}; }
Cost measure(const LayerNorm& op) { return {.bytes = traffic(op.input, op.out)}; }
Cost measure(const LayerNormBackward& op) {
  return {.bytes = traffic(op.input, op.d_out, op.d_input, op.d_input)};
}
Cost measure(const Gelu& op) { return {.bytes = traffic(op.input, op.out)}; }
Cost measure(const GeluBackward& op) { return {.bytes = traffic(op.input, op.gradient, op.gradient)}; }
Cost measure(const SwiGlu& op) { return {.bytes = traffic(op.input, op.out)}; }
Cost measure(const SwiGluBackward& op) { return {.bytes = traffic(op.input, op.d_out, op.d_input)}; }
Cost measure(const RotaryTable& op) { return {.bytes = traffic(op.out)}; }
Cost measure(const Rotate& op) { return {.bytes = traffic(op.qkv, op.out)}; }
Cost measure(const RotateBackward& op) { return {.bytes = traffic(op.qkv, op.d_qkv, op.d_qkv)}; }
Cost measure(const Dropout& op) { return {.bytes = traffic(op.input, op.residual, op.out)}; }
Cost measure(const GatherRows& op) { return {.bytes = 2 * traffic(op.out)}; }
Cost measure(const DotRows& op) {
  return {.bytes = static_cast<double>(1 + op.indices.columns) * traffic(op.input)};
}
Cost measure(const MixRows& op) {
  return {.bytes = static_cast<double>(1 + op.terms()) * traffic(op.out) + traffic(op.residual)};
}
Cost measure(const Route& op) { return {.bytes = traffic(op.scores, op.chosen, op.weights)}; }
Cost measure(const RouteBackward& op) { return {.bytes = traffic(op.scores, op.pressure, op.d_scores)}; }
Cost measure(const Summarize& op) { return {.bytes = traffic(op.values)}; }
Cost measure(const Normalize& op) { return {.bytes = traffic(op.input, op.input, op.out)}; }
Cost measure(const Blend& op) { return {.bytes = traffic(op.source, op.target, op.target)}; }
Cost measure(const Copy& op) { return {.bytes = traffic(op.source, op.target)}; }
Cost measure(const Zero& op) { return {.bytes = traffic(op.target)}; }
Cost measure(const PackWeight& op) { return {.bytes = traffic(op.weight, op.weight, op.packed)}; }

Cost measure(const Linear& op) {
  return {.flops = product_flops(op.out.rows, op.input.columns, op.out.columns),
          .bytes = traffic(op.input, op.weight, op.residual, op.out, op.activated)};
}

Cost measure(const LinearBackward& op) {
  const double products = (op.d_input ? 1 : 0) + (op.d_weight ? 1 : 0);
  return {.flops = products * product_flops(op.input.rows, op.input.columns, op.d_out.columns),
          .bytes = traffic(op.input, op.weight, op.d_out, op.d_out, op.gelu_input, op.d_input, op.d_weight,
                           op.d_weight)};
}

Cost measure(const Multiply& op) {
  return {.flops = product_flops(op.out.rows, op.depth(), op.out.columns),
          .bytes = traffic(op.left, op.right, op.addend, op.out)};
}

Cost measure(const LowRankProduct& op) {
  return {.flops = product_flops(op.out.rows, op.depth(), op.out.columns),
          .bytes = traffic(op.left, op.right, op.out)};
}

Cost measure(const Attention& op) {
  return {.flops = attention_flops(op.sequences, op.out.columns), .bytes = traffic(op.qkv, op.out)};
}

// Four products give the gradients, and a fifth rebuilds the scores.
Cost measure(const AttentionBackward& op) {
  return {.flops = 2.5 * attention_flops(op.sequences, op.out.columns),
          .bytes = traffic(op.qkv, op.out, op.d_out, op.d_qkv)};
}

Cost measure(const CachedAttention& op) {
  const int64_t fresh = op.qkv.rows / op.sequences;
  return {.flops = 2 * product_flops(op.qkv.rows, op.past + (fresh + 1) / 2, op.out.columns),
          .bytes = traffic(op.qkv, op.out, op.cache.slice_rows(0, op.sequences * (op.past + fresh)))};
}

Cost measure(const Logits& op) {
  return {.flops = product_flops(op.hidden.rows, op.hidden.columns, op.vocab),
          .bytes = traffic(op.hidden, op.token_table, op.out)};
}

// Each chunk goes through the whole table again, which is what a short chunk costs.
Cost measure(const HeadLoss& op) {
  const double products = 1 + (op.d_hidden ? 1 : 0) + (op.d_token_table ? 1 : 0);
  const auto chunks = static_cast<double>(divide_up(op.hidden.rows, op.logits.rows));
  const double all_logits = static_cast<double>(op.hidden.rows) * traffic(op.logits.slice_rows(0, 1));
  const double tables = op.d_hidden ? 2 * traffic(op.token_table, op.d_token_table) : traffic(op.token_table);
  return {.flops = products * product_flops(op.hidden.rows, op.hidden.columns, op.vocab) +
                   product_flops(op.hidden.rows, op.teacher_hidden.columns, op.vocab),
          .bytes = traffic(op.hidden, op.d_hidden) + chunks * (tables + traffic(op.teacher_table)) +
                   2 * products * all_logits};
}

Cost measure(const AdamW& op) {
  return {.bytes = 2 * traffic(op.weights, op.first_moment, op.second_moment) +
                   traffic(op.gradients, op.low_precision_copy)};
}

}  // namespace

Cost cost_of(const Operation& operation) {
  return std::visit([](const auto& op) { return measure(op); }, operation);
}

std::string_view name_of(const Operation& operation) {
  constexpr auto kNames = std::to_array<std::string_view>({"embed",
                                                           "embed_backward",
                                                           "layer_norm",
                                                           "layer_norm_backward",
                                                           "linear",
                                                           "linear_backward",
                                                           "gelu",
                                                           "dropout",
                                                           "attention",
                                                           "attention_backward",
                                                           "cached_attention",
                                                           "logits",
                                                           "head_loss",
                                                           "gather_rows",
                                                           "summarize",
                                                           "adamw",
                                                           "multiply",
                                                           "normalize",
                                                           "blend",
                                                           "copy",
                                                           "zero",
                                                           "pack_weight",
                                                           "swiglu",
                                                           "swiglu_backward",
                                                           "rotary_table",
                                                           "rotate",
                                                           "rotate_backward",
                                                           "gelu_backward",
                                                           "low_rank_product",
                                                           "mix_rows",
                                                           "dot_rows",
                                                           "route",
                                                           "route_backward"});
  static_assert(kNames.size() == std::variant_size_v<Operation>);
  return kNames.at(operation.index());
}

}  // namespace gptsmith
