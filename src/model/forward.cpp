// The forward pass:
//
//   stream  = token_table[token] + position_table[position]
//   stream += attention_out(attention(qkv(norm(stream))))    once a layer
//   stream += mlp_down(gelu(mlp_up(norm(stream))))           once a layer
//   logits  = norm(stream) token_table'

#include <algorithm>

#include "model/gpt2.h"

namespace gptsmith {

// Returns the residual stream after the last block. With no `recompute` levels, the tape keeps nothing.
Buffer Gpt2::forward(const Pass& pass, std::span<const Recompute> recompute, Tape& tape) const {
  Buffer stream = take(pass, config_.width);
  backend_.run(Embed{.tokens = pass.batch.tokens,
                     .positions = pass.batch.positions,
                     .token_table = weights_.token_table,
                     .position_table = weights_.position_table,
                     .out = stream});
  if (pass.dropout.rate > 0) backend_.run(dropout_at(pass, kEmbeddingSite, stream, stream));

  tape.resize(config_.layers);
  for (int64_t layer = 0; layer < config_.layers; ++layer) {
    tape[layer].input = std::move(stream);
    stream = forward_block(pass, layer, tape[layer]);
    tape[layer].drop(recompute.empty() ? Recompute::input_too : recompute[layer]);
  }
  return stream;
}

Buffer Gpt2::forward_block(const Pass& pass, int64_t layer, BlockActivations& saved) const {
  Buffer out = take(pass, config_.width);  // Taken first, so that it lies below what may soon be dropped.
  fill_block(pass, layer, saved);
  const Affine& down = weights_.blocks[layer].mlp_down;
  add_branch(pass, mlp_site(layer),
             {.input = saved.activated,
              .weight = down.weight,
              .bias = down.bias,
              .residual = saved.middle,
              .out = out});
  return out;
}

// Computes, from the block's input, whichever activations are missing: all of them in the forward pass, and
// the dropped ones in the backward pass. The backward pass does not need the block's output, so that is
// apart.
void Gpt2::fill_block(const Pass& pass, int64_t layer, BlockActivations& saved) const {
  const BlockParameters& w = weights_.blocks[layer];

  if (!saved.attention_input) saved.attention_input = norm(saved.input, w.attention_norm);
  if (!saved.middle) {
    saved.qkv = take(pass, 3 * config_.width);
    backend_.run(
        Linear{.input = saved.attention_input, .weight = w.qkv.weight, .bias = w.qkv.bias, .out = saved.qkv});
    attend(pass, layer, saved);
    saved.middle = take(pass, config_.width);
    add_branch(pass, attention_site(layer),
               {.input = saved.attended,
                .weight = w.attention_out.weight,
                .bias = w.attention_out.bias,
                .residual = saved.input,
                .out = saved.middle});
  }

  if (!saved.mlp_input) saved.mlp_input = norm(saved.middle, w.mlp_norm);
  if (!saved.expanded) {
    saved.expanded = take(pass, config_.mlp_width());
    saved.activated = take(pass, config_.mlp_width());
    backend_.run(Linear{.input = saved.mlp_input,
                        .weight = w.mlp_up.weight,
                        .bias = w.mlp_up.bias,
                        .out = saved.expanded,
                        .activated = saved.activated});
  } else if (!saved.activated) {
    saved.activated = take(pass, config_.mlp_width());
    backend_.run(Gelu{.input = saved.expanded, .out = saved.activated});
  }
}

void Gpt2::attend(const Pass& pass, int64_t layer, BlockActivations& saved) const {
  saved.attended = take(pass, config_.width);
  if (pass.cache != nullptr) {
    backend_.run(CachedAttention{.qkv = saved.qkv,
                                 .streams = pass.cache->streams(),
                                 .past = pass.cache->length(),
                                 .heads = config_.heads,
                                 .cache = pass.cache->layer(layer),
                                 .out = saved.attended});
    return;
  }
  saved.log_sum_exp = arena_.take(DType::f32, saved.qkv.rows, config_.heads);
  backend_.run(Attention{.qkv = saved.qkv,
                         .sequences = pass.batch.sequences,
                         .heads = config_.heads,
                         .out = saved.attended,
                         .log_sum_exp = saved.log_sum_exp});
}

Buffer Gpt2::norm(const Tensor& input, const Affine& weights) const {
  Buffer out = arena_.take_like(input);
  backend_.run(LayerNorm{.input = input,
                         .gain = weights.weight,
                         .bias = weights.bias,
                         .epsilon = config_.norm_epsilon,
                         .out = out});
  return out;
}

// A branch's last projection. The residual is added inside it, unless dropout must come between the two.
void Gpt2::add_branch(const Pass& pass, int64_t site, Linear projection) const {
  if (pass.dropout.rate == 0) {
    backend_.run(projection);
    return;
  }
  Dropout dropout = dropout_at(pass, site, projection.out, projection.out);
  std::swap(dropout.residual, projection.residual);
  backend_.run(projection);
  backend_.run(dropout);
}

Dropout Gpt2::dropout_at(const Pass& pass, int64_t site, const Tensor& input, const Tensor& out) const {
  return {.input = input,
          .rate = pass.dropout.rate,
          .stream = pass.dropout.stream.fork(site),
          .first_index = pass.dropout.first_token * config_.width,
          .out = out};
}

Buffer Gpt2::take(const Pass& pass, int64_t columns) const {
  return arena_.take(backend_.traits().activations, pass.batch.tokens.rows, columns);
}

Buffer Gpt2::take_logits(int64_t tokens, int64_t head_rows) const {
  return arena_.take(backend_.traits().activations, std::min(tokens, head_rows), padded_vocab(config_.vocab));
}

Buffer Gpt2::hidden_states(const DeviceBatch& batch, KvCache* cache) const {
  Tape tape;
  const Buffer stream = forward({.batch = batch, .cache = cache}, {}, tape);
  if (cache != nullptr) cache->set_length(cache->length() + stream.rows / cache->streams());
  return norm(stream, weights_.final_norm);
}

Buffer Gpt2::logits(const Tensor& hidden) const {
  Buffer out = arena_.take(DType::f32, hidden.rows, padded_vocab(config_.vocab));
  backend_.run(
      Logits{.hidden = hidden, .token_table = weights_.token_table, .vocab = config_.vocab, .out = out});
  return out;
}

void Gpt2::score(const Scoring& scoring) const {
  backend_.run(HeadLoss{.hidden = scoring.hidden,
                        .token_table = weights_.token_table,
                        .vocab = config_.vocab,
                        .targets = scoring.targets,
                        .logits = take_logits(scoring.hidden.rows, scoring.head_rows),
                        .losses = scoring.losses,
                        .predictions = scoring.predictions});
}

}  // namespace gptsmith
