// The backward pass: forward.cpp in reverse. One buffer, d_stream, carries the residual stream's gradient
// from the head down to the embeddings, and each branch adds its part on the way. Where an activation is
// needed no longer, its gradient takes its place.

#include <utility>

#include "model/gpt2.h"

namespace gptsmith {
namespace {

// A linear layer's backward pass that leaves the input's gradient where the input was.
LinearBackward linear_in_place(const Tensor& input, const Affine& weights, const Tensor& d_out,
                               const Affine& gradients, Write write) {
  return {.input = input,
          .weight = weights.weight,
          .d_out = d_out,
          .d_input = input,
          .d_weight = gradients.weight,
          .d_bias = gradients.bias,
          .write = write};
}

}  // namespace

void Gpt2::train(const TrainingPass& training) const {
  const DeviceBatch batch(backend_, arena_, training.batch);
  const Pass pass{
      .batch = batch, .dropout = training.dropout, .gradients = &training.gradients, .write = training.write};
  const auto group_done = [&](int64_t group) {
    if (training.on_group_done) training.on_group_done(group);
  };

  Tape tape;
  const Buffer d_stream = backward_head(pass, training, forward(pass, training.recompute, tape));
  group_done(config_.layers + 1);
  for (int64_t layer = config_.layers - 1; layer >= 0; --layer) {
    restore_block(pass, layer, tape);
    backward_block(pass, layer, std::exchange(tape[layer], {}), d_stream);
    group_done(layer + 1);
  }
  backward_embedding(pass, d_stream);
  group_done(0);
}

// The final norm, the head and the loss, forward and backward at once. Returns d_stream.
Buffer Gpt2::backward_head(const Pass& pass, const TrainingPass& training, const Tensor& stream) const {
  Buffer d_stream = arena_.take_like(stream);
  const Buffer hidden = norm(stream, weights_.final_norm);
  const Buffer d_hidden = arena_.take_like(hidden);
  backend_.run(HeadLoss{.hidden = hidden,
                        .token_table = weights_.token_table,
                        .vocab = config_.vocab,
                        .targets = pass.batch.targets,
                        .logits = take_logits(hidden.rows, training.head_rows),
                        .losses = training.losses,
                        .scale = training.loss_scale,
                        .d_hidden = d_hidden,
                        .d_token_table = pass.gradients->token_table,
                        .write = pass.write});
  backend_.run(LayerNormBackward{.input = stream,
                                 .gain = weights_.final_norm.weight,
                                 .epsilon = config_.norm_epsilon,
                                 .d_out = d_hidden,
                                 .d_input = d_stream,
                                 .write_input = Write::overwrite,
                                 .d_gain = pass.gradients->final_norm.weight,
                                 .d_bias = pass.gradients->final_norm.bias,
                                 .write = pass.write});
  return d_stream;
}

// Recomputation: runs the forward pass again for whatever this block dropped.
void Gpt2::restore_block(const Pass& pass, int64_t layer, Tape& tape) const {
  int64_t start = layer;
  while (!tape[start].input) --start;
  for (; start < layer; ++start) {
    tape[start + 1].input = forward_block(pass, start, tape[start]);
    tape[start].drop(Recompute::full);
  }
  fill_block(pass, layer, tape[layer]);
}

void Gpt2::backward_block(const Pass& pass, int64_t layer, BlockActivations saved,
                          const Tensor& d_stream) const {
  const BlockParameters& w = weights_.blocks[layer];
  const BlockParameters& d = pass.gradients->blocks[layer];
  const auto norm_into_stream = [&](const Tensor& input, const Affine& weights, const Tensor& d_out,
                                    const Affine& gradients) {
    backend_.run(LayerNormBackward{.input = input,
                                   .gain = weights.weight,
                                   .epsilon = config_.norm_epsilon,
                                   .d_out = d_out,
                                   .d_input = d_stream,
                                   .d_gain = gradients.weight,
                                   .d_bias = gradients.bias,
                                   .write = pass.write});
  };

  // stream += mlp_down(gelu(mlp_up(norm(stream))))
  LinearBackward down = linear_in_place(saved.activated, w.mlp_down, d_stream, d.mlp_down, pass.write);
  down.gelu_input = saved.expanded;
  backward_branch(pass, mlp_site(layer), down);
  const LinearBackward up = linear_in_place(saved.mlp_input, w.mlp_up, down.d_input, d.mlp_up, pass.write);
  backend_.run(up);
  norm_into_stream(saved.middle, w.mlp_norm, up.d_input, d.mlp_norm);

  // The MLP's buffers are free now, and attention's gradients move in.
  const Tensor d_attended = saved.mlp_input;
  const Tensor d_qkv = saved.expanded.view(0, saved.qkv.rows, saved.qkv.columns);

  // stream += attention_out(attention(qkv(norm(stream))))
  LinearBackward out =
      linear_in_place(saved.attended, w.attention_out, d_stream, d.attention_out, pass.write);
  out.d_input = d_attended;  // Not in place after all: attention still needs its own output.
  backward_branch(pass, attention_site(layer), out);
  backend_.run(AttentionBackward{.qkv = saved.qkv,
                                 .sequences = pass.batch.sequences,
                                 .heads = config_.heads,
                                 .out = saved.attended,
                                 .log_sum_exp = saved.log_sum_exp,
                                 .d_out = d_attended,
                                 .d_qkv = d_qkv});
  const LinearBackward qkv = linear_in_place(saved.attention_input, w.qkv, d_qkv, d.qkv, pass.write);
  backend_.run(qkv);
  norm_into_stream(saved.input, w.attention_norm, qkv.d_input, d.attention_norm);
}

// The branch sees d_stream through its dropout mask. The stream's own gradient passes by untouched.
void Gpt2::backward_branch(const Pass& pass, int64_t site, LinearBackward projection) const {
  Buffer masked;
  if (pass.dropout.rate > 0) {
    masked = arena_.take_like(projection.d_out);
    backend_.run(dropout_at(pass, site, projection.d_out, masked));
    projection.d_out = masked;
  }
  backend_.run(projection);
}

// The token table is also the head, which has already written its gradient. This adds to that.
void Gpt2::backward_embedding(const Pass& pass, const Tensor& d_stream) const {
  if (pass.dropout.rate > 0) backend_.run(dropout_at(pass, kEmbeddingSite, d_stream, d_stream));
  if (pass.write == Write::overwrite) backend_.run(Zero{.target = pass.gradients->position_table});
  backend_.run(EmbedBackward{.tokens = pass.batch.tokens,
                             .positions = pass.batch.positions,
                             .d_out = d_stream,
                             .d_token_table = pass.gradients->token_table,
                             .d_position_table = pass.gradients->position_table});
}

}  // namespace gptsmith
