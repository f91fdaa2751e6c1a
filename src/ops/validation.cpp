#include "ops/validation.h"

#include "ops/checker.h"

namespace gptsmith {
namespace {

void check_arguments(const Checker& check, const Embed& op) {
  const auto [tokens, width] = check.matrix("out", op.out, check.activations);
  check.tensor("tokens", op.tokens, DType::i32, {tokens, 1});
  check.tensor("positions", op.positions, DType::i32, {tokens, 1});
  check.table("token_table", op.token_table, check.table_type(op.token_table), 1, width);
  if (op.position_table)
    check.table("position_table", op.position_table, check.table_type(op.position_table), 1, width);
}

void check_arguments(const Checker& check, const EmbedBackward& op) {
  const auto [tokens, width] =
      check.matrix("d_out", op.d_out, op.d_out.dtype == check.full ? check.full : check.activations);
  check.tensor("tokens", op.tokens, DType::i32, {tokens, 1});
  check.tensor("positions", op.positions, DType::i32, {tokens, 1});
  check.table("d_token_table", op.d_token_table, check.full, 1, width);
  if (op.d_position_table) check.table("d_position_table", op.d_position_table, check.full, 1, width);
}

void check_norm_bias(const Checker& check, const char* field, const ConstTensor& bias, NormKind kind,
                     int64_t width) {
  if (kind == NormKind::layer) return check.tensor(field, bias, check.full, {1, width});
  check.require(!bias, "{} is present, and RMSNorm has none", field);
}

void check_arguments(const Checker& check, const LayerNorm& op) {
  const MatrixShape shape = check.matrix("input", op.input, check.activations);
  check.tensor("gain", op.gain, check.full, {1, shape.columns});
  check_norm_bias(check, "bias", op.bias, op.kind, shape.columns);
  check.tensor("out", op.out, check.activations, shape);
}

void check_arguments(const Checker& check, const LayerNormBackward& op) {
  const MatrixShape shape = check.matrix("input", op.input, check.activations);
  check.tensor("gain", op.gain, check.full, {1, shape.columns});
  check.tensor("d_out", op.d_out, check.activations, shape);
  check.tensor("d_input", op.d_input, check.activations, shape);
  if (!op.d_gain && !op.d_bias) return;
  check.tensor("d_gain", op.d_gain, check.full, {1, shape.columns});
  check_norm_bias(check, "d_bias", op.d_bias, op.kind, shape.columns);
}

void check_arguments(const Checker& check, const PackWeight& op) {
  const int64_t width = check.matrix("weight", op.weight, check.weight_type(op.weight)).columns;
  check.at_least("vocab", op.vocab, 0);
  check.table("weight", op.weight, check.weight_type(op.weight), op.vocab, width);
  check.packed(op.packed, op);
}

// Returns the number of outputs.
int64_t check_weight(const Checker& check, const ConstTensor& weight, WeightLayout layout, int64_t in) {
  const auto [rows, columns] = check.matrix("weight", weight, check.weight_type(weight));
  check.tensor("weight", weight, check.weight_type(weight),
               layout == WeightLayout::in_out ? MatrixShape{in, columns} : MatrixShape{rows, in});
  return outputs_of(weight, layout);
}

void check_arguments(const Checker& check, const Linear& op) {
  const auto [tokens, in] = check.matrix("input", op.input, check.activations);
  const int64_t out = check_weight(check, op.weight, op.layout, in);
  check.optional("bias", op.bias, check.full, {1, out});
  check.optional("residual", op.residual, check.activations, {tokens, out});
  check.tensor("out", op.out, check.activations, {tokens, out});
  check.optional("activated", op.activated, check.activations, {tokens, out});
  check.require(!op.residual || !op.activated,
                "residual and activated are both present, and only one may be");
  if (op.packed)
    check.packed(op.packed, {.weight = op.weight, .allows_int8 = op.allows_int8, .layout = op.layout});
}

void check_arguments(const Checker& check, const LinearBackward& op) {
  const auto [tokens, in] = check.matrix("input", op.input, check.activations);
  const int64_t out = check_weight(check, op.weight, op.layout, in);
  check.tensor("d_out", op.d_out, check.activations, {tokens, out});
  check.optional("gelu_input", op.gelu_input, check.activations, {tokens, in});
  check.optional("d_input", op.d_input, check.activations, {tokens, in});
  check.require(op.d_weight || !op.d_bias, "d_bias is present without d_weight");
  check.optional("d_weight", op.d_weight, check.full, {op.weight.rows, op.weight.columns});
  check.optional("d_bias", op.d_bias, check.full, {1, out});
  if (!op.packed) return;
  const bool forward_is_int8 =
      check.packed_floats &&
      op.packed.count() ==
          check.packed_floats({.weight = op.weight, .allows_int8 = true, .layout = op.layout});
  check.packed(op.packed, {.weight = op.weight, .allows_int8 = forward_is_int8, .layout = op.layout});
}

void check_arguments(const Checker& check, const Gelu& op) {
  check.tensor("out", op.out, check.activations, check.matrix("input", op.input, check.activations));
}

void check_arguments(const Checker& check, const GeluBackward& op) {
  check.tensor("gradient", op.gradient, check.activations,
               check.matrix("input", op.input, check.activations));
}

void check_arguments(const Checker& check, const SwiGlu& op) {
  const auto [tokens, width] = check.matrix("out", op.out, check.activations);
  check.tensor("input", op.input, check.activations, {tokens, 2 * width});
}

void check_arguments(const Checker& check, const SwiGluBackward& op) {
  const auto [tokens, width] = check.matrix("d_out", op.d_out, check.activations);
  check.tensor("input", op.input, check.activations, {tokens, 2 * width});
  check.tensor("d_input", op.d_input, check.activations, {tokens, 2 * width});
}

void check_arguments(const Checker& check, const Dropout& op) {
  const MatrixShape shape = check.matrix("input", op.input, check.activations);
  check.optional("residual", op.residual, check.activations, shape);
  check.tensor("out", op.out, check.activations, shape);
  check.require(op.rate >= 0 && op.rate < 1, "rate is {}, and must be at least 0 and below 1", op.rate);
  check.at_least("first_index", op.first_index, 0);
}

// Returns [N, H D].
MatrixShape check_qkv(const Checker& check, const ConstTensor& qkv, int64_t heads, int64_t kv_heads) {
  const auto [tokens, columns] = check.matrix("qkv", qkv, check.activations);
  check.at_least("heads", heads, 1);
  check.at_least("kv_heads", kv_heads, 1);
  check.multiple("heads", heads, kv_heads);
  check.require(heads <= columns && columns % (heads + 2 * kv_heads) == 0,
                "qkv has {} columns, and must have a multiple of {} + 2 x {} heads", columns, heads,
                kv_heads);
  return {tokens, columns / (heads + 2 * kv_heads) * heads};
}

void check_arguments(const Checker& check, const RotaryTable& op) {
  const auto [tokens, size] = check.matrix("out", op.out, check.full);
  check.multiple("out's column count", size, 2);
  check.tensor("positions", op.positions, DType::i32, {tokens, 1});
  check.tensor("frequencies", op.frequencies, DType::f32, {1, size / 2});
}

// Returns [1, D], the shape of a gain.
template <typename Op>
MatrixShape check_rotation(const Checker& check, const Op& op, const ConstTensor& qkv) {
  const auto [tokens, width] = check_qkv(check, qkv, op.heads, op.kv_heads);
  const MatrixShape gain{1, width / op.heads};
  check.multiple("the size of a head", gain.columns, 2);
  check.tensor("table", op.table, check.full, {tokens, gain.columns});
  if (op.query_gain || op.key_gain) {
    check.tensor("query_gain", op.query_gain, check.full, gain);
    check.tensor("key_gain", op.key_gain, check.full, gain);
  }
  return gain;
}

void check_arguments(const Checker& check, const Rotate& op) {
  check_rotation(check, op, op.qkv);
  check.tensor("out", op.out, check.activations, {op.qkv.rows, op.qkv.columns});
}

void check_arguments(const Checker& check, const RotateBackward& op) {
  const MatrixShape gain = check_rotation(check, op, op.d_qkv);
  if (!op.query_gain) return;
  check.tensor("qkv", op.qkv, check.activations, {op.d_qkv.rows, op.d_qkv.columns});
  if (!op.d_query_gain && !op.d_key_gain) return;
  check.tensor("d_query_gain", op.d_query_gain, check.full, gain);
  check.tensor("d_key_gain", op.d_key_gain, check.full, gain);
}

void check_sequences(const Checker& check, const Sequences& sequences, int64_t tokens) {
  int64_t covered = 0;
  for (const Sequence& sequence : sequences.on_host) {
    check.require(sequence.begin == covered, "sequences has one that begins at row {}, and must begin at {}",
                  sequence.begin, covered);
    check.at_least("a length in sequences", sequence.length, 0);
    check.require(sequence.prefix_begin >= 0 && sequence.prefix_length >= 0 &&
                      sequence.prefix_length <= tokens - sequence.prefix_begin,
                  "sequences has a prefix of {} rows from row {} on, outside the {} rows of qkv",
                  sequence.prefix_length, sequence.prefix_begin, tokens);
    covered += sequence.length;
  }
  check.require(covered == tokens, "sequences cover {} rows, and must cover the {} of qkv", covered, tokens);
  if (sequences.on_device || !check.host_memory) {
    check.tensor("sequences.on_device", sequences.on_device, DType::i32, {std::ssize(sequences.on_host), 4});
  }
}

void check_arguments(const Checker& check, const Attention& op) {
  const MatrixShape shape = check_qkv(check, op.qkv, op.heads, op.kv_heads);
  check_sequences(check, op.sequences, shape.rows);
  check.tensor("out", op.out, check.activations, shape);
  check.tensor("log_sum_exp", op.log_sum_exp, check.full, {shape.rows, op.heads});
}

void check_arguments(const Checker& check, const AttentionBackward& op) {
  const MatrixShape shape = check_qkv(check, op.qkv, op.heads, op.kv_heads);
  check_sequences(check, op.sequences, shape.rows);
  for (const Sequence& sequence : op.sequences.on_host) {
    check.require(sequence.prefix_length == 0, "sequences has a prefix of {} rows, and must have none",
                  sequence.prefix_length);
  }
  check.tensor("out", op.out, check.activations, shape);
  check.tensor("log_sum_exp", op.log_sum_exp, check.full, {shape.rows, op.heads});
  check.tensor("d_out", op.d_out, check.activations, shape);
  check.tensor("d_qkv", op.d_qkv, check.activations, {shape.rows, op.qkv.columns});
}

void check_arguments(const Checker& check, const CachedAttention& op) {
  const MatrixShape shape = check_qkv(check, op.qkv, op.heads, op.kv_heads);
  check.at_least("sequences", op.sequences, 1);
  check.at_least("past", op.past, 0);
  check.multiple("qkv's row count", shape.rows, op.sequences);
  check.table("cache", op.cache, check.activations, 1, op.qkv.columns - shape.columns);
  check.multiple("cache's row count", op.cache.rows, op.sequences * kCacheGranule);
  const int64_t fresh = shape.rows / op.sequences;
  const int64_t capacity = op.cache.rows / op.sequences;
  check.require(op.past <= capacity - fresh,
                "cache holds {} tokens a sequence, and must hold {} past and {} new", capacity, op.past,
                fresh);
  check.tensor("out", op.out, check.activations, shape);
}

void check_arguments(const Checker& check, const Logits& op) {
  const auto [tokens, width] = check.matrix("hidden", op.hidden, check.activations);
  check.at_least("vocab", op.vocab, 1);
  check.table("token_table", op.token_table, check.table_type(op.token_table), op.vocab, width);
  check.tensor("out", op.out, check.full, {tokens, padded_vocab(op.vocab)});
}

void check_arguments(const Checker& check, const HeadLoss& op) {
  const auto [tokens, width] = check.matrix("hidden", op.hidden, check.activations);
  check.at_least("vocab", op.vocab, 1);
  const int64_t padded = padded_vocab(op.vocab);
  check.table("token_table", op.token_table, check.table_type(op.token_table), op.vocab, width);
  check.tensor("targets", op.targets, DType::i32, {tokens, 1});
  check.table("logits", op.logits, check.activations, 1, padded);
  check.require(op.logits.rows == tokens || op.logits.rows % kHeadGranule == 0,
                "logits has {} rows, and must have the {} of hidden or a multiple of {}", op.logits.rows,
                tokens, kHeadGranule);
  check.tensor("losses", op.losses, check.full, {tokens, 1});
  check.optional("predictions", op.predictions, DType::i32, {tokens, 1});
  check.optional("weights", op.weights, check.full, {tokens, 1});
  if (op.teacher_hidden || op.teacher_table || op.teacher_logits) {
    check.tensor("teacher_hidden", op.teacher_hidden, check.activations, {tokens, op.teacher_table.columns});
    check.table("teacher_table", op.teacher_table, check.table_type(op.teacher_table), op.vocab,
                op.teacher_hidden.columns);
    check.tensor("teacher_logits", op.teacher_logits, check.activations, {op.logits.rows, padded});
    check.require(!op.predictions && !op.weights, "a teacher goes with neither predictions nor weights");
  }
  if (const SampledSoftmax& sample = op.sample; sample.log_weights || sample.target_logits) {
    check.tensor("sample.log_weights", sample.log_weights, check.full, {1, op.vocab});
    check.tensor("sample.target_logits", sample.target_logits, check.full, {tokens, 1});
    if (op.d_hidden) check.tensor("sample.d_target_logits", sample.d_target_logits, check.full, {tokens, 1});
    check.require(!op.predictions && !op.weights && !op.teacher_hidden,
                  "a sample goes with no teacher, predictions or weights");
  }
  if (!op.d_hidden && !op.d_token_table && !op.allows_int8 && !op.packed) return;
  if (op.packed) check.packed(op.packed, {op.token_table, op.vocab, op.allows_int8});
  check.tensor("token_table", op.token_table, check.table_type(op.token_table), {padded, width});
  check.tensor("d_hidden", op.d_hidden, check.activations, {tokens, width});
  check.optional("d_token_table", op.d_token_table, check.full, {padded, width});
}

void check_arguments(const Checker& check, const GatherRows& op) {
  const DType dtype = op.input.dtype == check.full ? check.full : check.rows_type(op.input);
  const int64_t width = check.matrix("input", op.input, dtype).columns;
  check.table("indices", op.indices, DType::i32, 0, 1);
  check.tensor("out", op.out, dtype, {op.indices.rows, width});
}

void check_arguments(const Checker& check, const MixRows& op) {
  const auto [tokens, width] = check.matrix("out", op.out, check.activations);
  check.table("rows", op.rows, check.rows_type(op.rows), op.indices ? 1 : tokens, width);
  check.at_least("the column count of indices", op.terms(), 1);
  check.optional("indices", op.indices, DType::i32, {tokens, op.terms()});
  check.optional("weights", op.weights, check.full, {tokens, op.terms()});
  check.optional("residual", op.residual, check.activations, {tokens, width});
}

void check_arguments(const Checker& check, const DotRows& op) {
  const auto [tokens, width] = check.matrix("input", op.input, check.activations);
  check.table("rows", op.rows, check.rows_type(op.rows), 1, width);
  const MatrixShape shape{tokens, check.matrix("out", op.out, check.full).columns};
  check.tensor("indices", op.indices, DType::i32, shape);
  check.tensor("out", op.out, check.full, shape);
}

// Returns [N, k].
MatrixShape check_choices(const Checker& check, const ConstTensor& scores, const ConstTensor& chosen) {
  const auto [tokens, experts] = check.matrix("scores", scores, check.activations);
  const MatrixShape shape{tokens, std::min(check.matrix("chosen", chosen, DType::i32).columns, experts)};
  check.tensor("chosen", chosen, DType::i32, shape);
  return shape;
}

void check_arguments(const Checker& check, const Route& op) {
  check.tensor("weights", op.weights, check.full, check_choices(check, op.scores, op.chosen));
}

void check_arguments(const Checker& check, const RouteBackward& op) {
  check.tensor("d_weights", op.d_weights, check.full, check_choices(check, op.scores, op.chosen));
  check.tensor("pressure", op.pressure, check.full, {op.scores.rows, op.scores.columns});
  check.tensor("balance", op.balance, check.full, {op.scores.rows, 1});
  check.tensor("d_scores", op.d_scores, check.activations, {op.scores.rows, op.scores.columns});
}

void check_arguments(const Checker& check, const Summarize& op) {
  check.table("values", op.values, DType::f32, 0, kSummaryBlock);
  check.tensor("sum_squares", op.sum_squares, check.full, {op.values.rows, 1});
  check.tensor("checksums", op.checksums, DType::i32, {op.values.rows, 1});
}

void check_arguments(const Checker& check, const AdamW& op) {
  const MatrixShape shape{1, op.weights.count()};
  const DType moments = op.first_moment.dtype;
  const DType copy = op.low_precision_copy.dtype;
  check.tensor("weights", op.weights, check.full, shape);
  check.multiple("the length of weights", shape.columns, kUpdateGranule);
  check.tensor("gradients", op.gradients, check.full, shape);
  check.type("first_moment", moments, moments == check.full || moments == DType::bf16, "f32 or bf16");
  check.tensor("first_moment", op.first_moment, moments, shape);
  check.tensor("second_moment", op.second_moment, moments, shape);
  check.type("low_precision_copy", copy, !op.low_precision_copy || check.is_float(copy), "f32, bf16 or f16");
  check.optional("low_precision_copy", op.low_precision_copy, copy, shape);
  check.at_least("first_index", op.first_index, 0);
  check.multiple("first_index", op.first_index, kUpdateGranule);
}

void check_arguments(const Checker& check, const Multiply& op) {
  const MatrixShape left = check.matrix("left", op.left, check.activations);
  const MatrixShape right = check.matrix("right", op.right, check.activations);
  const MatrixShape shape{op.transpose_left ? left.columns : left.rows,
                          op.transpose_right ? right.rows : right.columns};
  check.tensor(
      "right", op.right, check.activations,
      op.transpose_right ? MatrixShape{shape.columns, op.depth()} : MatrixShape{op.depth(), shape.columns});
  check.optional("addend", op.addend, check.activations, shape);
  check.tensor("out", op.out, check.activations, shape);
}

void check_arguments(const Checker& check, const LowRankProduct& op) {
  const auto dense = [](ConstTensor view) {
    view.stride = std::min(view.stride, view.columns);
    return view;
  };
  const auto oriented = [](bool is_transposed, int64_t rows, int64_t columns) {
    return is_transposed ? MatrixShape{columns, rows} : MatrixShape{rows, columns};
  };
  const auto [rows, columns] =
      check.matrix("out", dense(op.out), op.out.dtype == check.full ? check.full : check.activations);
  check.tensor("left", dense(op.left), check.activations, oriented(op.transpose_left, rows, op.depth()));
  check.tensor("right", dense(op.right),
               op.right.dtype == check.matrices ? check.matrices : check.activations,
               oriented(op.transpose_right, op.depth(), columns));
  check.require(op.scale == 1 || op.write == Write::overwrite,
                "scale is {}, and must be 1 where it accumulates", op.scale);
}

void check_arguments(const Checker& check, const Normalize& op) {
  check.tensor("out", op.out, check.activations, check.matrix("input", op.input, check.full));
}

void check_arguments(const Checker& check, const Blend& op) {
  check.flat("source", op.source, DType::f32);
  check.flat("target", op.target, DType::f32, op.source.count());
}

void check_arguments(const Checker& check, const Copy& op) {
  check.flat("source", op.source, op.source.dtype);
  check.flat("target", op.target, op.target.dtype, op.source.count());
  if (op.source.dtype == DType::q8 || op.target.dtype == DType::q8) {
    check.multiple("the length of a target or source in q8", op.source.count(), kQ8Block);
  }
  if (op.source.dtype == op.target.dtype) return;
  const auto converts = [&](DType dtype) {
    return check.is_float(dtype) || dtype == check.matrices || (check.host_memory && dtype == DType::q8);
  };
  check.type("source", op.source.dtype, converts(op.source.dtype), "target's type, or one that converts");
  check.type("target", op.target.dtype, converts(op.target.dtype), "source's type, or one that converts");
}

void check_arguments(const Checker& check, const Zero& op) {
  check.flat("target", op.target, op.target.dtype);
}

}  // namespace

void validate(const Operation& operation, const Traits& traits) {
  const Checker check(operation, traits);
  std::visit([&](const auto& op) { check_arguments(check, op); }, operation);
}

}  // namespace gptsmith
