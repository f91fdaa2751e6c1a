// Flash attention: softmax is taken a block of keys at a time, so the T x T scores never exist.
// Scores are kept in base 2, and log_sum_exp is [head][token].
#include <cmath>

#include "backend/cpu/kernels/attention_blocks.h"
#include "backend/cpu/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

// The attention of up to kQueryBlock queries of one head.
class QueryBlock {
 public:
  QueryBlock(const HeadShape& shape, ScratchAllocator& scratch)
      : shape_(shape),
        queries_(scratch.take(kQueryBlock * shape.padded)),
        outputs_(scratch.take(kQueryBlock * shape.padded)),
        largest_(scratch.take(kQueryBlock)),
        totals_(scratch.take(kQueryBlock)),
        keys_(scratch.take(kKeyBlock * shape.stride)),
        values_(scratch.take(kKeyBlock * shape.stride)),
        scores_(scratch.take(kKeyBlock * kStrip)),
        by_query_(scratch.take_operands<kQueryBlock / kStrip>(kStrip, shape.padded)),
        by_key_(scratch.take_operand(kKeyBlock, shape.padded)),
        values_by_channel_(scratch.take_operand(shape.padded, kKeyBlock)),
        weights_by_query_(scratch.take_operand(kStrip, kKeyBlock)) {}

  void start(const ConstTensor& queries, int64_t count) {
    count_ = count;
    for (int64_t first = 0; first < count; first += kStrip) {
      const int64_t rows = std::min(kStrip, count - first);
      gather_rows(shape_, submatrix_at(queries, first), rows, keys_);
      float* strip = queries_ + first * shape_.padded;
      rows_to_strip(shape_, keys_, rows, shape_.scale * kLog2E, strip);
      by_query_[first / kStrip].take_columns(strip, kStrip, kStrip, shape_.size);
    }
    const int64_t padded_count = round_up(count, kStrip);
    fill(outputs_, padded_count * shape_.padded, 0.0F);
    fill(largest_, padded_count, -kInfinity);
    fill(totals_, padded_count, 0.0F);
  }

  // Query number i sees those of the first `count` rows that are not after row diagonal + i.
  void attend(const HeadRows<ConstTensor>& rows, int64_t count, int64_t diagonal) {
    for (int64_t key = 0; key < count; key += kKeyBlock) {
      const int64_t keys = std::min(kKeyBlock, count - key);
      gather_rows(shape_, submatrix_at(rows.keys, key), keys, keys_);
      gather_rows(shape_, submatrix_at(rows.values, key), keys, values_);
      by_key_.take_rows(keys_, shape_.stride, keys, shape_.size);
      values_by_channel_.take_columns(values_, shape_.stride, shape_.padded, keys);
      Prefetcher next_block;
      for (const ConstTensor* matrix : {&rows.keys, &rows.values}) {
        next_block.add(submatrix_at(*matrix, key + keys), std::min(kKeyBlock, count - key - keys),
                       shape_.size);
      }
      next_block.spread_over(divide_up(count_, kStrip));
      for (int64_t query = 0; query < count_; query += kStrip) {
        next_block.advance();
        const int64_t strip_diagonal = diagonal + query - key;
        const int64_t seen = std::min(keys, strip_diagonal + kStrip);
        if (seen > 0) attend_strip(query, seen, strip_diagonal);
      }
    }
  }

  // log_sum_exp may be null.
  void finish(const Tensor& out, float* log_sum_exp) {
    for (int64_t query = 0; query < count_; query += kSimdLanes)
      rescale(query, splat(1) / load(totals_ + query));
    for (int64_t first = 0; first < count_; first += kStrip) {
      strip_to_rows(shape_, outputs_ + first * shape_.padded, keys_);
      scatter_rows(shape_, keys_, std::min(kStrip, count_ - first), submatrix_at(out, first));
    }
    if (log_sum_exp == nullptr) return;
    for (int64_t query = 0; query < count_; ++query)
      log_sum_exp[query] = largest_[query] + std::log2(totals_[query]);
  }

 private:
  void attend_strip(int64_t query, int64_t keys, int64_t diagonal) {
    multiply_strip({.left = by_key_.held(),
                    .right = by_query_[query / kStrip].held(),
                    .rows = keys,
                    .depth = shape_.size,
                    .out = scores_});
    hide_future(scores_, kStrip, keys, diagonal);
    for (int64_t column = 0; column < kStrip; column += kSimdLanes)
      exponentiate(query + column, scores_ + column, keys);
    multiply_strip({.left = values_by_channel_.held(),
                    .right = weights_by_query_.take_columns(scores_, kStrip, kStrip, keys),
                    .rows = shape_.size,
                    .depth = keys,
                    .out = outputs_ + query * shape_.padded,
                    .write = Write::accumulate});
  }

  // Turns scores into weights relative to the largest score so far, and brings the earlier sums in line.
  void exponentiate(int64_t query, float* scores, int64_t keys) {
    const Floats earlier = load(largest_ + query);
    Floats largest = earlier;
    for (int64_t key = 0; key < keys; ++key) largest = hn::Max(largest, load(scores + key * kStrip));
    const Floats correction = power_of_two(earlier - largest);
    Floats total = load(totals_ + query) * correction;
    for (int64_t key = 0; key < keys; ++key) {
      const Floats weight = power_of_two(load(scores + key * kStrip) - largest);
      store(weight, scores + key * kStrip);
      total += weight;
    }
    store(largest, largest_ + query);
    store(total, totals_ + query);
    rescale(query, correction);
  }

  HWY_INLINE void rescale(int64_t query, Floats factors) {
    float* output = outputs_ + (query - query % kStrip) * shape_.padded + query % kStrip;
    for (int64_t channel = shape_.size; channel > 0; --channel, output += kStrip)
      store(load(output) * factors, output);
  }

  HeadShape shape_;
  int64_t count_ = 0;
  float* queries_;  // [strip][channel][query]
  float* outputs_;  // Likewise, and not yet divided by the totals.
  float* largest_;  // [query]
  float* totals_;
  float* keys_;  // [key][channel]
  float* values_;
  float* scores_;  // [key][query]

  // The same as factors, named for what their lines are.
  std::array<OperandSpace, kQueryBlock / kStrip> by_query_;
  OperandSpace by_key_;
  OperandSpace values_by_channel_;
  OperandSpace weights_by_query_;
};

// A sequence's cache holds, for each key-value head, all its keys and then all its values. `head` is a
// query's.
HeadRows<Tensor> cached_rows(const CachedAttention& op, const HeadShape& shape, int64_t sequence,
                             int64_t head) {
  const int64_t capacity = op.cache.rows / op.sequences;
  const Tensor rows = op.cache.view((sequence * op.kv_heads + head / shape.group) * 2 * capacity * shape.size,
                                    2 * capacity, shape.size);
  return {.keys = rows.slice_rows(0, capacity), .values = rows.slice_rows(capacity, capacity)};
}

// output += the sum of weights[i] values[i]. Four vectors of sums stay in registers, and hide each other's
// latency.
void add_values(const ConstTensor values, const float* weights, int64_t count, float* output) {
  constexpr int64_t kVectors = 4;
  int64_t first = 0;
  for (; first + kVectors * kSimdLanes <= values.columns; first += kVectors * kSimdLanes) {
    std::array<Floats, kVectors> sums;
    unroll<kVectors>([&](int64_t k) GPTSMITH_INLINE { sums[k] = load(output + first + k * kSimdLanes); });
    for (int64_t i = 0; i < count; ++i) {
      const ConstRow row = row_at(values, i, first);
      unroll<kVectors>([&](int64_t k) GPTSMITH_INLINE {
        sums[k] = hn::MulAdd(splat(weights[i]), SimdLanes{k * kSimdLanes}.read(row), sums[k]);
      });
    }
    unroll<kVectors>([&](int64_t k) GPTSMITH_INLINE { store(sums[k], output + first + k * kSimdLanes); });
  }
  for (int64_t i = 0; i < count && first < values.columns; ++i)
    add_scaled(row_at(values, i, first), weights[i], as_row(output + first), values.columns - first);
}

// One query would fill one SIMD column of a strip, so here the vectors run along the channels.
void attend_alone(const HeadShape& shape, ConstRow query, const HeadRows<ConstTensor>& rows, int64_t count,
                  Row out, float* scratch) {
  float* scores = scratch;
  float* output = scratch + kKeyBlock;
  fill(output, shape.padded, 0.0F);
  float largest = -kInfinity;
  Floats total = zeros();
  for (int64_t first = 0; first < count; first += kKeyBlock) {
    const int64_t keys = std::min(kKeyBlock, count - first);
    const float earlier = largest;
    for (int64_t i = 0; i < keys; ++i) {
      const ConstRow key = row_at(rows.keys, first + i);
      prefetch(row_at(rows.values, first + i).data, shape.size * size_of(key.dtype));
      Floats dot = zeros();
      for_each_vector(shape.size, [&](SimdLanes at) GPTSMITH_INLINE {
        dot = hn::MulAdd(at.read(query), at.read(key), dot);
      });
      scores[i] = sum_of(dot) * (shape.scale * kLog2E);
      largest = std::max(largest, scores[i]);
    }
    const Floats correction = power_of_two(splat(earlier - largest));
    total *= correction;
    for (int64_t i = 0; i < shape.padded; i += kSimdLanes) store(load(output + i) * correction, output + i);
    for_each_vector(keys, [&](SimdLanes at) GPTSMITH_INLINE {
      const Floats weights = at.pad(power_of_two(load(scores + at.first) - splat(largest)));
      store(weights, scores + at.first);
      total += weights;
    });
    add_values(submatrix_at(rows.values, first), scores, keys, output);
  }
  const Floats divisor = splat(sum_of(total));
  for_each_vector(shape.size,
                  [&](SimdLanes at) GPTSMITH_INLINE { at.write(out, load(output + at.first) / divisor); });
}

}  // namespace

// Heads are taken in groups of one for each thread. Later queries see more keys, so a group's go first.
void run(Context& context, const Attention& op) {
  const HeadShape shape(op.qkv, op.heads, op.kv_heads);
  const Tensor scratch = take_scratch_for<QueryBlock>(context, shape);
  const int64_t blocks = divide_up(longest_sequence(op.sequences), kQueryBlock);
  const int64_t heads = std::ssize(op.sequences.on_host) * op.heads;
  const int64_t group_tasks = context.threads() * blocks;

  // All blocks of a head take the precision that its backward pass will. A sequence that is long enough for
  // int16 has a row of this table to itself.
  const Tensor in_int16 =
      context.take(context.int16_attention() ? op.qkv.rows / kLeastInt16Queries : 0, op.heads);
  const auto choice_of = [&](const Sequence& sequence, int64_t head) {
    const bool is_long = context.int16_attention() && sequence.length >= kLeastInt16Queries;
    return is_long ? floats_at(in_int16, sequence.begin / kLeastInt16Queries) + head : nullptr;
  };
  const bool has_choices = context.int16_attention() && longest_sequence(op.sequences) >= kLeastInt16Queries;
  context.parallel(has_choices ? heads : 0, [&](int64_t index, int /*thread*/) {
    const Sequence& sequence = op.sequences.on_host[index / op.heads];
    const int64_t head = index % op.heads;
    const HeadRows<ConstTensor> rows = shape.rows_of(op.qkv, {sequence.begin, sequence.length}, head);
    const ConstTensor prefix =
        shape.rows_of(op.qkv, {sequence.prefix_begin, sequence.prefix_length}, head).keys;
    if (float* choice = choice_of(sequence, head))
      *choice = takes_int16(context, shape, rows.queries, {rows.keys, prefix}) ? 1 : 0;
  });

  context.parallel(heads * blocks, [&](int64_t task, int thread) {
    const int64_t group_first = task / group_tasks * context.threads();
    const int64_t group_size = std::min<int64_t>(context.threads(), heads - group_first);
    const int64_t index = group_first + task % group_tasks % group_size;
    const Sequence& sequence = op.sequences.on_host[index / op.heads];
    const int64_t head = index % op.heads;
    const int64_t first = (blocks - 1 - task % group_tasks / group_size) * kQueryBlock;
    const int64_t count = std::min(kQueryBlock, sequence.length - first);
    if (count <= 0) return;

    const HeadRows<ConstTensor> rows = shape.rows_of(op.qkv, {sequence.begin, sequence.length}, head);
    const float* choice = choice_of(sequence, head);
    ScratchAllocator allocator(floats_at(scratch, thread), choice != nullptr && *choice != 0);
    QueryBlock block(shape, allocator);
    block.start(submatrix_at(rows.queries, first), count);
    if (const Range prefix{sequence.prefix_begin, sequence.prefix_length}; prefix.count > 0)
      block.attend(shape.rows_of(op.qkv, prefix, head), prefix.count, prefix.count);
    block.attend(rows, first + count, first);
    const int64_t row = sequence.begin + first;
    block.finish(shape.part_of(op.out, {row, count}, head),
                 op.log_sum_exp ? op.log_sum_exp.as<float>() + head * op.qkv.rows + row : nullptr);
  });
}

void run(Context& context, const CachedAttention& op) {
  const HeadShape shape(op.qkv, op.heads, op.kv_heads);
  const Tensor scratch = take_scratch_for<QueryBlock>(context, shape);
  const int64_t fresh = op.qkv.rows / op.sequences;
  for_each_range(context, op.qkv.rows, kRowGroup, [&](int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count; ++row) {
      for (int64_t head = 0; head < op.heads; head += shape.group) {
        const HeadRows<ConstTensor> rows = shape.rows_of(op.qkv, {row, 1}, head);
        const HeadRows<Tensor> cached = cached_rows(op, shape, row / fresh, head);
        copy_row(rows.keys, row_at(cached.keys, op.past + row % fresh), shape.size);
        copy_row(rows.values, row_at(cached.values, op.past + row % fresh), shape.size);
      }
    }
  });
  context.parallel(op.sequences * op.heads, [&](int64_t task, int thread) {
    const int64_t sequence = task / op.heads;
    const int64_t head = task % op.heads;
    const Range fresh_rows{sequence * fresh, fresh};
    const HeadRows<ConstTensor> rows = shape.rows_of(op.qkv, fresh_rows, head);
    const HeadRows<Tensor> cached = cached_rows(op, shape, sequence, head);
    const Tensor out = shape.part_of(op.out, fresh_rows, head);
    const HeadRows<ConstTensor> seen{.keys = cached.keys, .values = cached.values};
    if (fresh == 1)
      return attend_alone(shape, rows.queries, seen, op.past + 1, out, floats_at(scratch, thread));

    ScratchAllocator allocator(
        floats_at(scratch, thread),
        takes_int16(context, shape, rows.queries, {seen.keys.slice_rows(0, op.past + fresh)}));
    QueryBlock block(shape, allocator);
    for (int64_t first = 0; first < fresh; first += kQueryBlock) {
      const int64_t count = std::min(kQueryBlock, fresh - first);
      block.start(submatrix_at(rows.queries, first), count);
      block.attend(seen, op.past + first + count, op.past + first);
      block.finish(submatrix_at(out, first), nullptr);
    }
  });
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
