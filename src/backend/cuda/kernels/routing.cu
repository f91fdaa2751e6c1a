// Choosing experts, with a thread for each token. It has few scores, and they stay in the L1 cache.
#include "backend/cuda/kernels/common.cuh"

namespace gptsmith::cuda::kernels {
namespace {

// The softmax of one token's scores.
template <typename T>
struct ExpertShares {
  const T* scores;
  int experts;
  float highest = -INFINITY;
  float total = 0;

  __device__ ExpertShares(const ConstTensor& all, int64_t token)
      : scores(row_of<T>(all, token)), experts(static_cast<int>(all.columns)) {
    for (int e = 0; e < experts; ++e) highest = fmaxf(highest, widen(scores[e]));
    for (int e = 0; e < experts; ++e) total += expf(widen(scores[e]) - highest);
  }

  __device__ float operator[](int expert) const { return expf(widen(scores[expert]) - highest) / total; }

  __device__ bool comes_before(int a, int b) const {
    const float first = fmaxf(widen(scores[a]), -INFINITY);  // It takes the place of NaN.
    const float second = fmaxf(widen(scores[b]), -INFINITY);
    return first > second || (first == second && a < b);
  }

  // What the chosen ones' shares are divided by.
  __device__ float divisor(const int32_t* chosen, int count, bool renormalizes) const {
    float sum = 0;
    for (int j = 0; j < count; ++j) sum += (*this)[chosen[j]];
    return renormalizes ? sum : 1;
  }
};

template <typename T>
__global__ void route_kernel(Route op) {
  const int64_t token = grid_index();
  if (token >= op.scores.rows) return;
  const ExpertShares<T> shares(op.scores, token);
  int32_t* chosen = row_of<int32_t>(op.chosen, token);
  const auto count = static_cast<int>(op.chosen.columns);
  for (int j = 0; j < count; ++j) {
    int best = -1;
    for (int e = 0; e < shares.experts; ++e) {
      const bool is_free = j == 0 || shares.comes_before(chosen[j - 1], e);
      if (is_free && (best < 0 || shares.comes_before(e, best))) best = e;
    }
    chosen[j] = best;
  }
  const float divisor = shares.divisor(chosen, count, op.renormalizes);
  for (int j = 0; j < count; ++j) row_of<float>(op.weights, token)[j] = shares[chosen[j]] / divisor;
}

// With p the softmax and S the divisor:
//   d_p[chosen[j]] = (d_weights[j] - (d_weights . weights, if it renormalizes)) / S
//   d_p += balance_scale pressure        d_scores = p (d_p - p . d_p)
template <typename T>
__global__ void route_backward_kernel(RouteBackward op) {
  const int64_t token = grid_index();
  if (token >= op.scores.rows) return;
  const ExpertShares<T> shares(op.scores, token);
  const int32_t* chosen = row_of<int32_t>(op.chosen, token);
  const float* d_weights = row_of<float>(op.d_weights, token);
  const float* pressure = row_of<float>(op.pressure, token);
  const auto count = static_cast<int>(op.chosen.columns);
  const float divisor = shares.divisor(chosen, count, op.renormalizes);
  float common = 0;
  for (int j = 0; j < count && op.renormalizes; ++j) common += d_weights[j] * shares[chosen[j]] / divisor;
  const auto d_share = [&](int expert) {
    float gradient = op.balance_scale * pressure[expert];
    for (int j = 0; j < count; ++j) gradient += chosen[j] == expert ? (d_weights[j] - common) / divisor : 0;
    return gradient;
  };

  float balance = 0;
  float mean = 0;
  for (int e = 0; e < shares.experts; ++e) {
    balance += shares[e] * pressure[e];
    mean += shares[e] * d_share(e);
  }
  values_of<float>(op.balance)[token] += balance;
  for (int e = 0; e < shares.experts; ++e)
    assign(row_of<T>(op.d_scores, token)[e], shares[e] * (d_share(e) - mean));
}

}  // namespace

void run(const Route& op, const Queue& queue) {
  with_type(op.scores.dtype, [&]<typename T>(T) {
    launch(route_kernel<T>, {.blocks = divide_up(op.scores.rows, kBlock)}, queue, op);
  });
}

void run(const RouteBackward& op, const Queue& queue) {
  with_type(op.scores.dtype, [&]<typename T>(T) {
    launch(route_backward_kernel<T>, {.blocks = divide_up(op.scores.rows, kBlock)}, queue, op);
  });
}

}  // namespace gptsmith::cuda::kernels
