// The formulas for routing and for the sampled softmax.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/matrix.h"
#include "support/reference_operations.h"

namespace gptsmith::test {
namespace {

Matrix softmax_of(Matrix scores) {
  for (int64_t i = 0; i < scores.rows; ++i) {
    const std::span row(&scores(i, 0), static_cast<size_t>(scores.columns));
    const double highest = std::ranges::max(row);
    for (double& score : row) score = std::exp(score - highest);
    const double sum = std::accumulate(row.begin(), row.end(), 0.0);
    for (double& score : row) score /= sum;
  }
  return scores;
}

int64_t entry(const ConstTensor& indices, int64_t row, int64_t column) {
  return indices.as<int32_t>()[row * indices.columns + column];
}

double chosen_share(const Matrix& shares, const ConstTensor& chosen, int64_t i) {
  double sum = 0;
  for (int64_t j = 0; j < chosen.columns; ++j) sum += shares(i, entry(chosen, i, j));
  return sum;
}

}  // namespace

void compute(const MixRows& op) {
  const Matrix rows = load_matrix(op.rows);
  const Matrix weights = op.weights ? load_matrix(op.weights) : Matrix(op.out.rows, op.terms(), 1);
  Matrix out = op.residual ? load_matrix(op.residual) : Matrix(op.out.rows, op.out.columns);
  for (int64_t i = 0; i < out.rows; ++i) {
    for (int64_t j = 0; j < op.terms(); ++j) {
      for (int64_t c = 0; c < out.columns; ++c)
        out(i, c) += weights(i, j) * rows(op.indices ? entry(op.indices, i, j) : i, c);
    }
  }
  store_matrix(out, op.out);
}

void compute(const DotRows& op) {
  const Matrix all = product(load_matrix(op.input), transposed(load_matrix(op.rows)));
  Matrix out(op.out.rows, op.out.columns);
  for (int64_t i = 0; i < out.rows; ++i) {
    for (int64_t j = 0; j < out.columns; ++j) out(i, j) = all(i, entry(op.indices, i, j));
  }
  store_matrix(out, op.out);
}

void compute(const Route& op) {
  const Matrix scores = load_matrix(op.scores);
  const Matrix shares = softmax_of(scores);
  Matrix weights(op.weights.rows, op.weights.columns);
  for (int64_t i = 0; i < scores.rows; ++i) {
    std::vector<int32_t> order(scores.columns);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](int32_t e) { return std::pair(-std::fmax(scores(i, e), -HUGE_VAL), e); });
    std::copy_n(order.begin(), weights.columns, op.chosen.as<int32_t>() + i * weights.columns);
    const double divisor = op.renormalizes ? chosen_share(shares, op.chosen, i) : 1;
    for (int64_t j = 0; j < weights.columns; ++j) weights(i, j) = shares(i, order[j]) / divisor;
  }
  store_matrix(weights, op.weights);
}

// Renormalized weights are a softmax of the chosen scores alone.
void compute(const RouteBackward& op) {
  const Matrix shares = softmax_of(load_matrix(op.scores));
  const Matrix pressure = load_matrix(op.pressure);
  const Matrix d_weights = load_matrix(op.d_weights);
  Matrix balance = load_matrix(op.balance);
  Matrix d_scores(shares.rows, shares.columns);
  for (int64_t i = 0; i < shares.rows; ++i) {
    double own_balance = 0;
    for (int64_t e = 0; e < shares.columns; ++e) own_balance += pressure(i, e) * shares(i, e);
    balance[i] += own_balance;
    const double divisor = op.renormalizes ? chosen_share(shares, op.chosen, i) : 1;
    std::vector<double> rivals(shares.columns);  // The softmax that the weights are part of.
    for (int64_t e = 0; e < shares.columns; ++e) {
      d_scores(i, e) = op.balance_scale * shares(i, e) * (pressure(i, e) - own_balance);
      rivals[e] = op.renormalizes ? 0 : shares(i, e);
    }
    for (int64_t j = 0; j < d_weights.columns; ++j)
      rivals[entry(op.chosen, i, j)] = shares(i, entry(op.chosen, i, j)) / divisor;
    for (int64_t j = 0; j < d_weights.columns; ++j) {
      const int64_t own = entry(op.chosen, i, j);
      for (int64_t e = 0; e < shares.columns; ++e)
        d_scores(i, e) += d_weights(i, j) * rivals[own] * ((e == own ? 1 : 0) - rivals[e]);
    }
  }
  store_matrix(balance, op.balance);
  store_matrix(d_scores, op.d_scores);
}

// The target's logit is one more column of an ordinary softmax.
void compute_sampled(const HeadLoss& op) {
  const Matrix hidden = load_matrix(op.hidden);
  const Matrix table = load_matrix(op.token_table);
  const Matrix sampled = product(hidden, transposed(table));
  const Matrix log_weights = load_matrix(op.sample.log_weights);
  const Matrix target_logits = load_matrix(op.sample.target_logits);
  Matrix logits(hidden.rows, op.vocab + 1);
  for (int64_t i = 0; i < hidden.rows; ++i) {
    for (int64_t v = 0; v < op.vocab; ++v)
      logits(i, v) = v == entry(op.targets, i, 0) ? -HUGE_VAL : sampled(i, v) + log_weights[v];
    logits(i, op.vocab) = target_logits[i];
  }
  const Matrix shares = softmax_of(logits);
  Matrix losses(hidden.rows, 1);
  Matrix d_target_logits(hidden.rows, 1);
  Matrix d_logits(hidden.rows, table.rows);
  for (int64_t i = 0; i < hidden.rows; ++i) {
    if (entry(op.targets, i, 0) == kIgnoredTarget) continue;
    losses[i] = -std::log(shares(i, op.vocab));
    d_target_logits[i] = op.scale * (shares(i, op.vocab) - 1);
    for (int64_t v = 0; v < op.vocab; ++v) d_logits(i, v) = op.scale * shares(i, v);
  }
  store_matrix(losses, op.losses);
  if (!op.d_hidden) return;
  store_matrix(d_target_logits, op.sample.d_target_logits);
  store_matrix(product(d_logits, table), op.d_hidden);
  if (!op.d_token_table) return;
  Matrix d_table = product(transposed(d_logits), hidden);
  const Matrix earlier = op.write == Write::accumulate ? load_matrix(op.d_token_table) : Matrix();
  for (int64_t e = 0; e < earlier.count(); ++e) d_table[e] += earlier[e];
  store_matrix(d_table, op.d_token_table);
}

}  // namespace gptsmith::test
