#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "support/cases.h"

namespace gptsmith::test {
namespace {

struct AttentionShape {
  int64_t heads;
  int64_t head_size;
  std::vector<int32_t> lengths;
  int64_t decoded_together = 1;
  int64_t kv_heads = heads;

  int64_t qkv_width() const { return (heads + 2 * kv_heads) * head_size; }
  int64_t width() const { return heads * head_size; }
  int64_t rows() const { return std::accumulate(lengths.begin(), lengths.end(), int64_t{0}); }

  std::string name() const {
    std::string text = fmt::format("{} heads of {}, lengths", heads, head_size);
    for (const int32_t length : lengths) text += fmt::format(" {}", length);
    if (kv_heads != heads) text += fmt::format(", {} key-value heads", kv_heads);
    return text;
  }

  std::vector<Sequence> sequences() const {
    std::vector<Sequence> list;
    int32_t begin = 0;
    for (const int32_t length : lengths) {
      list.push_back({.begin = begin, .length = length});
      begin += length;
    }
    return list;
  }
};

Attention run_attention(Trial& t, const AttentionShape& shape, const Matrix& qkv,
                        std::vector<Sequence> list) {
  const Attention op{.qkv = t.input(t.traits().activations, qkv),
                     .sequences = t.sequences(std::move(list)),
                     .heads = shape.heads,
                     .out = t.output(qkv.rows, shape.width()),
                     .log_sum_exp = t.poisoned(DType::f32, qkv.rows, shape.heads),
                     .kv_heads = shape.kv_heads};
  t.run(op);
  t.record("out", op.out, Accuracy::product);
  return op;
}

void check_both_passes(Trial& t, const AttentionShape& shape, const Matrix& qkv) {
  const Attention forward = run_attention(t, shape, qkv, shape.sequences());
  const AttentionBackward backward{.qkv = forward.qkv,
                                   .sequences = forward.sequences,
                                   .heads = shape.heads,
                                   .out = forward.out,
                                   .log_sum_exp = forward.log_sum_exp,
                                   .d_out = t.activations(shape.rows(), shape.width()),
                                   .d_qkv = t.output(shape.rows(), shape.qkv_width()),
                                   .kv_heads = shape.kv_heads};
  t.run(backward);
  t.record("d_qkv", backward.d_qkv, Accuracy::product);
}

// In each group of three sequences, the first is the prefix of the other two.
void check_prefixes(Trial& t, const AttentionShape& shape) {
  std::vector<Sequence> list = shape.sequences();
  for (size_t i = 0; i < list.size(); ++i) {
    if (i % 3 == 0) continue;
    list[i].prefix_begin = list[i - i % 3].begin;
    list[i].prefix_length = list[i - i % 3].length;
  }
  run_attention(t, shape, t.random(shape.rows(), shape.qkv_width()), list);
}

// Every score is 128 or -128, so exp() overflows or vanishes unless the maximum is taken off.
void check_large_scores(Trial& t, double sign) {
  const AttentionShape shape{1, 16, {20}};
  Matrix qkv = t.random(20, 48);
  for (int64_t i = 0; i < qkv.rows; ++i) {
    std::fill_n(&qkv(i, 0), 16, 4 * sign);
    std::fill_n(&qkv(i, 16), 16, 8);
  }
  run_attention(t, shape, qkv, shape.sequences());
}

// Queries and keys that are long in different channels. Their scores are ordinary, and in int16 would be off
// by some percent. Only the second head has them, in its last rows.
void check_long_vectors(Trial& t, int32_t length) {
  const AttentionShape shape{2, 16, {3, length}};
  Matrix qkv = t.random(shape.rows(), 96);
  for (int64_t i = 270; i < qkv.rows; ++i) {
    qkv(i, 16) += 256;
    qkv(i, 48) = 0;
    qkv(i, 17) = 0;
    qkv(i, 49) += 256;
  }
  for (int64_t i = 0; i < 270; ++i) qkv(i, 17) = qkv(i, 48) = 0;
  check_both_passes(t, shape, qkv);
}

// Feeds each sequence in chunks of the shape's lengths. The reference's side of the comparison is the
// same, and tests/ops shows that it equals attention without a cache.
void check_cached(Trial& t, const AttentionShape& shape) {
  const int64_t capacity = round_up(shape.rows(), kCacheGranule);
  CachedAttention op{.sequences = shape.decoded_together,
                     .heads = shape.heads,
                     .cache = t.output(shape.decoded_together * capacity, shape.qkv_width() - shape.width()),
                     .kv_heads = shape.kv_heads};
  const auto feed = [&](int64_t past, int64_t length) {
    op.past = past;
    op.qkv = t.activations(shape.decoded_together * length, shape.qkv_width());
    op.out = t.output(shape.decoded_together * length, shape.width());
    t.run(op);
    t.record(fmt::format("{} tokens after {}", length, past), op.out, Accuracy::product);
  };
  for (const Sequence& chunk : shape.sequences()) feed(chunk.begin, chunk.length);
  feed(2, 1);  // Going back leaves old entries beyond the new end.
}

// The positions reach far enough that a rough sine would show.
void check_rotation(Trial& t, const AttentionShape& shape, bool has_norms, Write write) {
  const int64_t rows = shape.rows();
  const int64_t size = shape.head_size;
  const RotaryTable angles{.positions = t.input(DType::i32, t.random_indices(rows, 100'000)),
                           .frequencies = t.input(DType::f32, t.random(1, size / 2, 0.3)),
                           .scale = 1.25F,
                           .out = t.poisoned(DType::f32, rows, size)};
  t.run(angles);
  t.record("table", angles.out, Accuracy::elementwise);

  const Matrix qkv = t.random(rows, shape.qkv_width(), 2);
  const auto gain = [&] { return has_norms ? t.input(DType::f32, t.random(1, size, 0.3, 1)) : Tensor{}; };
  const auto d_gain = [&] { return has_norms ? t.gradient(DType::f32, 1, size, write) : Tensor{}; };
  const Rotate forward{.qkv = t.input(t.traits().activations, qkv),
                       .table = angles.out,
                       .heads = shape.heads,
                       .kv_heads = shape.kv_heads,
                       .query_gain = gain(),
                       .key_gain = gain(),
                       .epsilon = 0.1F,
                       .out = t.output(rows, shape.qkv_width())};
  t.run(forward);
  t.record("out", forward.out, Accuracy::elementwise);
  Rotate in_place = forward;
  in_place.qkv = in_place.out = t.variable(t.traits().activations, qkv);
  t.run(in_place);
  t.require_same_bits("in place", in_place.out, forward.out);

  const RotateBackward backward{
      .qkv = has_norms ? forward.qkv : ConstTensor{},
      .table = angles.out,
      .heads = shape.heads,
      .kv_heads = shape.kv_heads,
      .query_gain = forward.query_gain,
      .key_gain = forward.key_gain,
      .epsilon = forward.epsilon,
      .d_qkv = t.variable(t.traits().activations, t.random(rows, shape.qkv_width())),
      .d_query_gain = d_gain(),
      .d_key_gain = d_gain(),
      .write = write};
  t.run(backward);
  t.record("d_qkv", backward.d_qkv, Accuracy::elementwise);
  if (!has_norms) return;
  // The gradient may be rounded to the activations' type between the rotation and the norm.
  const Accuracy accuracy = t.traits().activations == DType::f32 ? Accuracy::elementwise : Accuracy::product;
  t.record("d_query_gain", backward.d_query_gain, accuracy);
  t.record("d_key_gain", backward.d_key_gain, accuracy);
}

}  // namespace

void add_attention_cases(Cases& cases) {
  for (const AttentionShape& shape : cases.shapes<AttentionShape>({{2, 8, {1}},
                                                                   {3, 5, {7, 7}},
                                                                   {2, 16, {17, 1, 5}},
                                                                   {1, 64, {12, 12}},
                                                                   {6, 6, {9, 3}, 1, 2},
                                                                   {2, 64, {5}, 1, 1}},
                                                                  {{4, 64, {70, 130}, 1, 2},
                                                                   {3, 16, {420}, 1, 1},
                                                                   {4, 32, {64, 64}, 1, 2},
                                                                   {2, 72, {66}, 1, 1},
                                                                   {4, 32, {64, 64, 64}},
                                                                   {2, 24, {63, 65, 2}},
                                                                   {2, 64, {130, 130}},
                                                                   {1, 64, {3, 270, 33}},
                                                                   {1, 128, {70, 19}},
                                                                   {1, 80, {40, 200}},
                                                                   {1, 8, {530}}})) {
    cases.add("Attention, " + shape.name(),
              [=](Trial& t) { check_both_passes(t, shape, t.random(shape.rows(), shape.qkv_width())); });
  }
  for (const AttentionShape& shape :
       cases.shapes<AttentionShape>({{2, 8, {5, 3, 1, 1, 4, 2, 6}}, {4, 6, {5, 3, 2}, 1, 2}},
                                    {{2, 64, {70, 9, 66, 13, 30, 1}}, {1, 20, {259, 17, 2}}})) {
    cases.add("Attention with prefixes, " + shape.name(), [=](Trial& t) { check_prefixes(t, shape); });
  }
  for (const int32_t length : cases.shapes<int32_t>({}, {300}))
    cases.add("Attention with long queries and keys", [=](Trial& t) { check_long_vectors(t, length); });
  for (const AttentionShape& shape : cases.shapes<AttentionShape>(
           {{1, 2, {1}}, {6, 10, {11}, 1, 2}, {2, 64, {3}, 1, 1}}, {{9, 64, {70}, 1, 3}, {2, 150, {9}}})) {
    cases.add("Rotate, " + shape.name(),
              [=](Trial& t) { check_rotation(t, shape, false, Write::overwrite); });
    for (const Write write : {Write::overwrite, Write::accumulate})
      cases.add(fmt::format("Rotate with norms, {}, {}", shape.name(), name_of(write)),
                [=](Trial& t) { check_rotation(t, shape, true, write); });
  }
  cases.add("Attention with high scores", [](Trial& t) { check_large_scores(t, 1); });
  cases.add("Attention with low scores", [](Trial& t) { check_large_scores(t, -1); });
  for (const AttentionShape& shape :
       cases.shapes<AttentionShape>({{2, 8, {1, 1, 5, 1}}, {3, 5, {4, 1, 2}, 2}, {6, 10, {4, 1, 2}, 2, 2}},
                                    {{2, 64, {63, 1, 1, 63}, 3},
                                     {3, 64, {110, 1}, 2, 1},
                                     {1, 128, {17, 1, 50}},
                                     {2, 24, {270, 1, 7}}})) {
    cases.add(fmt::format("CachedAttention, {} sequences, {}", shape.decoded_together, shape.name()),
              [=](Trial& t) { check_cached(t, shape); });
  }
}

}  // namespace gptsmith::test
