// Attention's backward pass, which computes the weights P again, block by block, from log_sum_exp.
// With S = scale Q K', P = softmax(S) and out = P V:
//   dV = P' d_out        dP = d_out V'        dS = P (dP - d_out . out), the dot product taken for each query
//   dK = scale dS' Q     dQ = scale dS K
#include "backend/cpu/kernels/attention_blocks.h"
#include "backend/cpu/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kQueryGroup = 64;  // The depth of the products for dK and dV.
constexpr int64_t kGroupStride = kQueryGroup + 16;
constexpr size_t kStrips = kQueryBlock / kStrip;
constexpr size_t kGroups = kQueryBlock / kQueryGroup;

// One head of one sequence.
struct HeadProblem {
  HeadRows<ConstTensor> rows;
  HeadRows<Tensor> gradients;
  ConstTensor out;
  ConstTensor d_out;
  const float* log_sum_exp = nullptr;
  int64_t length = 0;
  bool adds_to_keys =
      false;  // An earlier head of its group has left sums in the keys' and values' gradients.
};

enum class Wanted : uint8_t { all, queries, keys_and_values };

class HeadGradients {
 public:
  HeadGradients(const HeadShape& shape, ScratchAllocator& scratch)
      : shape_(shape),
        queries_(scratch.take(kQueryBlock * shape.stride)),
        d_out_(scratch.take(kQueryBlock * shape.stride)),
        query_strips_(scratch.take(kQueryBlock * shape.padded)),
        d_out_strips_(scratch.take(kQueryBlock * shape.padded)),
        d_query_strips_(scratch.take(kQueryBlock * shape.padded)),
        log_sum_exp_(scratch.take(kQueryBlock)),
        offsets_(scratch.take(kQueryBlock)),
        keys_(scratch.take(kKeyBlock * shape.stride)),
        values_(scratch.take(kKeyBlock * shape.stride)),
        d_keys_(scratch.take(kKeyBlock * shape.stride)),
        d_values_(scratch.take(kKeyBlock * shape.stride)),
        weights_(scratch.take(kKeyBlock * kGroupStride)),
        d_scores_(scratch.take(kKeyBlock * kGroupStride)),
        queries_by_query_(scratch.take_operands<kStrips>(kStrip, shape.padded)),
        d_out_by_query_(scratch.take_operands<kStrips>(kStrip, shape.padded)),
        queries_by_channel_(scratch.take_operands<kGroups>(shape.padded, kQueryGroup)),
        d_out_by_channel_(scratch.take_operands<kGroups>(shape.padded, kQueryGroup)),
        keys_by_key_(scratch.take_operand(kKeyBlock, shape.padded)),
        values_by_key_(scratch.take_operand(kKeyBlock, shape.padded)),
        keys_by_channel_(scratch.take_operand(shape.padded, kKeyBlock)),
        passing_(scratch.take_operand(kKeyBlock, kQueryGroup)) {}

  // Takes the block of queries at `first` through the keys [first_key, end_key) that it sees.
  // The blocks that meet a key must do so in order.
  void run(const HeadProblem& head, int64_t first, int64_t first_key, int64_t end_key, Wanted wanted) {
    const int64_t count = std::min(kQueryBlock, head.length - first);
    end_key = std::min(end_key, first + count);
    if (count <= 0 || first_key >= end_key) return;
    wanted_ = wanted;
    load_queries(head, first, count);
    for (int64_t key = first_key; key < end_key; key += kKeyBlock) {
      const int64_t keys = std::min(kKeyBlock, end_key - key);
      load_keys(head, key, keys, head.adds_to_keys ? keys : std::clamp<int64_t>(first - key, 0, keys));
      Prefetcher next_block;
      for (const ConstTensor& matrix : std::initializer_list<ConstTensor>{
               head.rows.keys, head.rows.values, head.gradients.keys, head.gradients.values}) {
        next_block.add(submatrix_at(matrix, key + keys), std::min(kKeyBlock, end_key - key - keys),
                       shape_.size);
      }
      next_block.spread_over(divide_up(count, kStrip));
      for (int64_t query = 0; query < count; query += kQueryGroup) {
        run_group(query, std::min(kQueryGroup, count - query), keys, first + query - key, next_block);
      }
      if (wanted == Wanted::queries) continue;
      scatter_rows(shape_, d_keys_, keys, submatrix_at(head.gradients.keys, key));
      scatter_rows(shape_, d_values_, keys, submatrix_at(head.gradients.values, key));
    }
    if (wanted == Wanted::keys_and_values) return;
    for (int64_t query = 0; query < count; query += kStrip) {
      strip_to_rows(shape_, d_query_strips_ + query * shape_.padded, keys_);
      scatter_rows(shape_, keys_, std::min(kStrip, count - query),
                   submatrix_at(head.gradients.queries, first + query));
    }
  }

 private:
  void load_queries(const HeadProblem& head, int64_t first, int64_t count) {
    const int64_t padded_count = round_up(count, kStrip);
    fill(d_query_strips_, padded_count * shape_.padded, 0.0F);
    copy_padded(as_row(head.log_sum_exp + first), count, log_sum_exp_, padded_count);
    gather_rows(shape_, submatrix_at(head.rows.queries, first), count, queries_);
    gather_rows(shape_, submatrix_at(head.d_out, first), count, d_out_);
    for (int64_t query = 0; query < count; query += kStrip) {
      const int64_t rows = std::min(kStrip, count - query);
      const int64_t strip = query * shape_.padded;
      rows_to_strip(shape_, queries_ + query * shape_.stride, rows, shape_.scale * kLog2E,
                    query_strips_ + strip);
      rows_to_strip(shape_, d_out_ + query * shape_.stride, rows, 1, d_out_strips_ + strip);
      gather_rows(shape_, submatrix_at(head.out, first + query), rows, keys_);
      rows_to_strip(shape_, keys_, rows, 1, values_);
      for (int64_t column = 0; column < kStrip; column += kSimdLanes) {
        Floats dot = zeros();
        for (int64_t i = column; i < shape_.size * kStrip; i += kStrip) {
          dot = hn::MulAdd(load(values_ + i), load(d_out_strips_ + strip + i), dot);
        }
        store(dot, offsets_ + query + column);
      }
      queries_by_query_[query / kStrip].take_columns(query_strips_ + strip, kStrip, kStrip, shape_.size);
      d_out_by_query_[query / kStrip].take_columns(d_out_strips_ + strip, kStrip, kStrip, shape_.size);
    }
    for (int64_t query = 0; query < count; query += kQueryGroup) {
      const int64_t rows = std::min(kQueryGroup, count - query);
      const int64_t row = query * shape_.stride;
      queries_by_channel_[query / kQueryGroup].take_columns(queries_ + row, shape_.stride, shape_.padded,
                                                            rows);
      d_out_by_channel_[query / kQueryGroup].take_columns(d_out_ + row, shape_.stride, shape_.padded, rows);
    }
  }

  // Earlier queries have left sums in the gradients of the first `begun` keys.
  void load_keys(const HeadProblem& head, int64_t first, int64_t count, int64_t begun) {
    gather_rows(shape_, submatrix_at(head.rows.keys, first), count, keys_);
    gather_rows(shape_, submatrix_at(head.rows.values, first), count, values_);
    keys_by_key_.take_rows(keys_, shape_.stride, count, shape_.size);
    values_by_key_.take_rows(values_, shape_.stride, count, shape_.size);
    keys_by_channel_.take_columns(keys_, shape_.stride, shape_.padded, count);
    if (wanted_ == Wanted::queries) return;
    gather_rows(shape_, submatrix_at(head.gradients.keys, first), begun, d_keys_);
    gather_rows(shape_, submatrix_at(head.gradients.values, first), begun, d_values_);
    fill(d_keys_ + begun * shape_.stride, (count - begun) * shape_.stride, 0.0F);
    fill(d_values_ + begun * shape_.stride, (count - begun) * shape_.stride, 0.0F);
  }

  // The group's query i sees the keys up to diagonal + i.
  void run_group(int64_t first, int64_t count, int64_t keys, int64_t diagonal, Prefetcher& prefetcher) {
    for (int64_t column = 0; column < count; column += kStrip) {
      prefetcher.advance();
      const int64_t seen = std::min(keys, diagonal + column + kStrip);
      if (seen > 0) run_strip(first + column, column, seen, diagonal + column);
    }
    if (wanted_ == Wanted::queries) return;
    // Keys are taken in runs that the same strips have seen: first those that all have, then a strip's worth.
    for (int64_t column = 0, key = 0; column < count; column += kStrip) {
      const int64_t end = std::min(keys, diagonal + column + kStrip);
      if (end <= key) continue;
      const int64_t at = key * kGroupStride + column;
      const Operand d_out = d_out_by_channel_[first / kQueryGroup].held().from(0, column);
      const Operand queries = queries_by_channel_[first / kQueryGroup].held().from(0, column);
      add_products(weights_ + at, end - key, count - column, d_out, d_values_ + key * shape_.stride);
      add_products(d_scores_ + at, end - key, count - column, queries, d_keys_ + key * shape_.stride);
      key = end;
    }
  }

  // Fills a strip of weights_ and d_scores_, and adds to dQ.
  void run_strip(int64_t query, int64_t column, int64_t keys, int64_t diagonal) {
    float* weights = weights_ + column;
    float* d_scores = d_scores_ + column;
    const auto take_dots = [&](const OperandSpace& by_key, const OperandSpace& by_query, float* out) {
      multiply_strip({.left = by_key.held(),
                      .right = by_query.held(),
                      .rows = keys,
                      .depth = shape_.size,
                      .out = out,
                      .out_stride = kGroupStride});
    };
    take_dots(keys_by_key_, queries_by_query_[query / kStrip], weights);
    hide_future(weights, kGroupStride, keys, diagonal);
    take_dots(values_by_key_, d_out_by_query_[query / kStrip], d_scores);
    const Floats scale = splat(shape_.scale);
    for (int64_t i = 0; i < kStrip; i += kSimdLanes) {
      const Floats log_sum_exp = load(log_sum_exp_ + query + i);
      const Floats offset = load(offsets_ + query + i) * scale;
      for (int64_t at = i; at < keys * kGroupStride; at += kGroupStride) {
        const Floats weight = power_of_two(load(weights + at) - log_sum_exp);
        store(weight, weights + at);
        store(weight * hn::MulSub(load(d_scores + at), scale, offset), d_scores + at);
      }
    }
    if (wanted_ == Wanted::keys_and_values) return;
    multiply_strip({.left = keys_by_channel_.held(),
                    .right = passing_.take_columns(d_scores, kGroupStride, kStrip, keys),
                    .rows = shape_.size,
                    .depth = keys,
                    .out = d_query_strips_ + query * shape_.padded,
                    .write = Write::accumulate});
  }

  // sums[key] += the sum over queries of factors[key][query] rows[query]
  void add_products(float* factors, int64_t keys, int64_t queries, const Operand& rows, float* sums) {
    passing_.take_rows(factors, kGroupStride, keys, queries);
    for (int64_t channel = 0; channel < shape_.padded; channel += kStrip) {
      multiply_strip({.left = passing_.held(),
                      .right = rows.from(channel),
                      .rows = keys,
                      .depth = queries,
                      .out = sums + channel,
                      .out_stride = shape_.stride,
                      .write = Write::accumulate});
    }
  }

  HeadShape shape_;
  Wanted wanted_ = Wanted::all;
  float* queries_;  // [query][channel]
  float* d_out_;
  float* query_strips_;  // [strip][channel][query]
  float* d_out_strips_;
  float* d_query_strips_;
  float* log_sum_exp_;  // [query]
  float* offsets_;      // d_out . out
  float* keys_;         // [key][channel]
  float* values_;
  float* d_keys_;
  float* d_values_;
  float* weights_;  // [key][query of the group]
  float* d_scores_;

  // The same as factors, named for what their lines are.
  std::array<OperandSpace, kStrips> queries_by_query_;
  std::array<OperandSpace, kStrips> d_out_by_query_;
  std::array<OperandSpace, kGroups> queries_by_channel_;
  std::array<OperandSpace, kGroups> d_out_by_channel_;
  OperandSpace keys_by_key_;
  OperandSpace values_by_key_;
  OperandSpace keys_by_channel_;
  OperandSpace passing_;  // For the weights or d_scores, which are used at once.
};

HeadProblem head_problem(const AttentionBackward& op, const HeadShape& shape, int64_t index) {
  const Sequence& sequence = op.sequences.on_host[index / op.heads];
  const int64_t head = index % op.heads;
  const Range rows{sequence.begin, sequence.length};
  return {.rows = shape.rows_of(op.qkv, rows, head),
          .gradients = shape.rows_of(op.d_qkv, rows, head),
          .out = shape.part_of(op.out, rows, head),
          .d_out = shape.part_of(op.d_out, rows, head),
          .log_sum_exp = op.log_sum_exp.as<float>() + head * op.qkv.rows + sequence.begin,
          .length = sequence.length,
          .adds_to_keys = head % shape.group != 0};
}

}  // namespace

// The heads that share their keys and values are one task. The groups of a last round that would leave many
// threads idle are split: each block of queries and each run of keys becomes a task. That computes P and dP
// twice, but every sum keeps its order.
void run(Context& context, const AttentionBackward& op) {
  constexpr int64_t kKeyRun = 2 * kKeyBlock;
  const HeadShape shape(op.qkv, op.heads, op.kv_heads);
  const Tensor scratch = take_scratch_for<HeadGradients>(context, shape);
  const int64_t groups = std::ssize(op.sequences.on_host) * op.kv_heads;
  const int64_t longest = longest_sequence(op.sequences);
  const int64_t last_round = groups % context.threads();
  const int64_t split = 2 * last_round <= context.threads() && longest > kKeyRun ? last_round : 0;
  const int64_t whole = groups - split;
  const int64_t query_blocks = divide_up(longest, kQueryBlock);
  const int64_t parts = query_blocks + divide_up(longest, kKeyRun);
  const auto run_head = [&](int64_t task, const HeadProblem& head, int thread) {
    ScratchAllocator allocator(floats_at(scratch, thread),
                               takes_int16(context, shape, head.rows.queries, {head.rows.keys}));
    HeadGradients gradients(shape, allocator);
    const auto run_keys = [&](int64_t first, int64_t end, Wanted wanted) {
      for (int64_t query = 0; query < head.length; query += kQueryBlock)
        gradients.run(head, query, first, end, wanted);
    };
    if (task < whole) return run_keys(0, head.length, Wanted::all);

    // The longest parts of each kind go first.
    const int64_t part = (task - whole) / split;
    if (part < query_blocks)
      return gradients.run(head, (query_blocks - 1 - part) * kQueryBlock, 0, head.length, Wanted::queries);
    const int64_t key = (part - query_blocks) * kKeyRun;
    run_keys(key, key + kKeyRun, Wanted::keys_and_values);
  };
  context.parallel(whole + split * parts, [&](int64_t task, int thread) {
    const int64_t first = (task < whole ? task : whole + (task - whole) % split) * shape.group;
    for (int64_t index = first; index < first + shape.group; ++index)
      run_head(task, head_problem(op, shape, index), thread);
  });
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
