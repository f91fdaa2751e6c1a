#include <algorithm>
#include <cmath>

#include "support/matrix.h"
#include "support/reference_operations.h"

namespace gptsmith::test {
namespace {

struct HeadCounts {
  int64_t query;
  int64_t kv;

  int64_t size_in(const Matrix& qkv) const { return qkv.columns / (query + 2 * kv); }
};

// The columns of qkv where one head's query, key and value start.
struct HeadColumns {
  int64_t size;
  int64_t query;
  int64_t key;
  int64_t value;

  HeadColumns(const Matrix& qkv, HeadCounts heads, int64_t head)
      : size(heads.size_in(qkv)),
        query(head * size),
        key((heads.query + head * heads.kv / heads.query) * size),
        value(key + heads.kv * size) {}

  double scale() const { return 1 / std::sqrt(static_cast<double>(size)); }
};

struct Attended {
  int64_t row;
  double weight;
};

// The rows that `row` attends to, with their softmax weights.
std::vector<Attended> attended_rows(const Matrix& qkv, const HeadColumns& head, const Sequence& sequence,
                                    int64_t row) {
  std::vector<Attended> attended;
  for (int64_t j = 0; j < sequence.prefix_length; ++j) attended.push_back({sequence.prefix_begin + j, 0});
  for (int64_t j = sequence.begin; j <= row; ++j) attended.push_back({j, 0});
  double highest = -HUGE_VAL;
  for (auto& [other, weight] : attended) {
    for (int64_t c = 0; c < head.size; ++c) weight += qkv(row, head.query + c) * qkv(other, head.key + c);
    highest = std::max(highest, weight);
  }
  double sum = 0;
  for (Attended& entry : attended) {
    entry.weight = std::exp((entry.weight - highest) * head.scale());
    sum += entry.weight;
  }
  for (Attended& entry : attended) entry.weight /= sum;
  return attended;
}

// Calls visit(row, head, attended) for each head of each row.
template <typename Visit>
void for_each_query(const Matrix& qkv, std::span<const Sequence> sequences, HeadCounts heads, Visit visit) {
  int64_t row = 0;
  for (const Sequence& sequence : sequences) {
    for (; row < sequence.begin + sequence.length; ++row) {
      for (int64_t index = 0; index < heads.query; ++index) {
        const HeadColumns head(qkv, heads, index);
        visit(row, head, attended_rows(qkv, head, sequence, row));
      }
    }
  }
}

Matrix attend(const Matrix& qkv, std::span<const Sequence> sequences, HeadCounts heads) {
  Matrix out(qkv.rows, heads.query * heads.size_in(qkv));
  for_each_query(qkv, sequences, heads, [&](int64_t row, const HeadColumns& head, const auto& attended) {
    for (const auto& [other, weight] : attended) {
      for (int64_t c = 0; c < head.size; ++c) out(row, head.query + c) += weight * qkv(other, head.value + c);
    }
  });
  return out;
}

}  // namespace

// The backward pass below takes the softmax again, so it needs no log-sum-exp.
void compute(const Attention& op) {
  store_matrix(attend(load_matrix(op.qkv), op.sequences.on_host, {op.heads, op.kv_heads}), op.out);
  compute(Zero{op.log_sum_exp});
}

// d_score[j] = weight[j] d_out . (value[j] - out)
void compute(const AttentionBackward& op) {
  const Matrix qkv = load_matrix(op.qkv);
  const Matrix out = load_matrix(op.out);
  const Matrix d_out = load_matrix(op.d_out);
  Matrix d_qkv(qkv.rows, qkv.columns);
  const auto add_gradients = [&](int64_t row, const HeadColumns& head, const auto& attended) {
    for (const auto& [other, weight] : attended) {
      double d_score = 0;
      for (int64_t c = 0; c < head.size; ++c) {
        d_score +=
            weight * d_out(row, head.query + c) * (qkv(other, head.value + c) - out(row, head.query + c));
      }
      for (int64_t c = 0; c < head.size; ++c) {
        d_qkv(row, head.query + c) += d_score * head.scale() * qkv(other, head.key + c);
        d_qkv(other, head.key + c) += d_score * head.scale() * qkv(row, head.query + c);
        d_qkv(other, head.value + c) += weight * d_out(row, head.query + c);
      }
    }
  };
  for_each_query(qkv, op.sequences.on_host, {op.heads, op.kv_heads}, add_gradients);
  store_matrix(d_qkv, op.d_qkv);
}

// A row of the cache holds one position's keys and values, as they stand in qkv.
void compute(const CachedAttention& op) {
  const int64_t width = op.out.columns;
  const int64_t fresh = op.qkv.rows / op.sequences;
  const int64_t length = op.past + fresh;
  const int64_t capacity = op.cache.rows / op.sequences;
  for (int64_t index = 0; index < op.sequences; ++index) {
    Matrix whole(length, op.qkv.columns);
    for (int64_t position = 0; position < length; ++position) {
      const Tensor cached = op.cache.slice_rows(index * capacity + position, 1);
      if (position >= op.past) {
        const ConstTensor row = op.qkv.slice_rows(index * fresh + position - op.past, 1);
        compute(Copy{.source = row.slice(width, op.cache.columns), .target = cached});
        std::copy_n(load_matrix(row).values.begin(), width, &whole(position, 0));
      }
      std::copy_n(load_matrix(cached).values.begin(), op.cache.columns, &whole(position, width));
    }
    const Sequence sequence{.length = static_cast<int32_t>(length)};
    Matrix out = attend(whole, {&sequence, 1}, {op.heads, op.kv_heads});
    out.values.erase(out.values.begin(), out.values.begin() + op.past * width);
    out.rows = fresh;
    store_matrix(out, op.out.slice_rows(index * fresh, fresh));
  }
}

}  // namespace gptsmith::test
