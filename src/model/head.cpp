#include "model/head.h"

#include <algorithm>

namespace gptsmith {

Buffer Head::logits(const ModelContext& context, const ConstTensor& hidden, int64_t most_rows) const {
  Buffer out = context.arena.take(DType::f32, {hidden.rows, most_rows}, padded_vocab(vocab_));
  context.backend.run(
      Logits{.hidden = hidden, .token_table = context.weights[table_], .vocab = vocab_, .out = out});
  return out;
}

void Head::cross_entropy(const ModelContext& context, const CrossEntropy& call) const {
  context.backend.run(loss_of(context, call, take_chunk(context, call)));
}

Buffer Head::cross_entropy_backward(Pass& pass, const CrossEntropy& call, float scale) const {
  Buffer d_hidden = pass.take(call.hidden.columns);
  const Chunk chunk = take_chunk(pass.context(), call);
  HeadLoss loss = loss_of(pass.context(), call, chunk);
  loss.scale = scale;
  loss.d_hidden = d_hidden;
  loss.d_token_table = pass.gradient(table_);
  loss.write = pass.write();
  loss.allows_int8 = pass.int8_forward();
  loss.packed = pass.packed(table_);
  pass.run(loss);
  return d_hidden;
}

Head::Chunk Head::take_chunk(const ModelContext& context, const CrossEntropy& call) const {
  const RowCount rows{std::min(call.hidden.rows, call.chunk_rows), std::min(call.most_rows, call.chunk_rows)};
  const auto take = [&] {
    return context.arena.take(context.backend.traits().activations, rows, padded_vocab(vocab_));
  };
  return {take(), call.teacher_hidden ? take() : Buffer()};
}

HeadLoss Head::loss_of(const ModelContext& context, const CrossEntropy& call, const Chunk& chunk) const {
  return {.hidden = call.hidden,
          .token_table = context.weights[table_],
          .vocab = vocab_,
          .targets = call.targets,
          .logits = chunk.own,
          .losses = call.losses,
          .predictions = call.predictions,
          .weights = call.weights,
          .teacher_hidden = call.teacher_hidden,
          .teacher_table = call.teacher_table,
          .teacher_logits = chunk.teachers};
}

}  // namespace gptsmith
