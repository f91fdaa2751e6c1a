// Choosing experts. A token has only a few scores, so these are scalar loops.
#include <cmath>
#include <span>

#include "backend/cpu/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

void take_softmax(ConstRow scores, std::span<float> shares) {
  copy_row(scores, as_row(shares.data()), std::ssize(shares));
  const float highest = *std::max_element(shares.begin(), shares.end());
  float total = 0;
  for (float& share : shares) total += share = std::exp(share - highest);
  for (float& share : shares) share /= total;
}

// It spoils the scores: NaN marks those that are taken.
void choose_highest(std::span<float> scores, std::span<int32_t> chosen) {
  for (float& score : scores) score = std::isnan(score) ? -kInfinity : score;
  for (int32_t& best : chosen) {
    best = -1;
    for (int32_t expert = 0; expert < std::ssize(scores); ++expert) {
      if (best < 0 ? !std::isnan(scores[expert]) : scores[expert] > scores[best]) best = expert;
    }
    scores[best] = std::numeric_limits<float>::quiet_NaN();
  }
}

// What the chosen ones' shares are divided by.
float divisor_of(std::span<const float> shares, std::span<const int32_t> chosen, bool renormalizes) {
  float total = 0;
  for (const int32_t expert : chosen) total += shares[expert];
  return renormalizes ? total : 1;
}

// Calls body(token, scratch), with room for `floats` values.
template <typename Body>
void for_each_routed_token(Context& context, int64_t tokens, int64_t floats, const Body& body) {
  const Tensor scratch = context.take_per_thread(floats);
  context.parallel(divide_up(tokens, kRowGroup), [&](int64_t task, int thread) {
    for (int64_t token = task * kRowGroup; token < std::min(tokens, (task + 1) * kRowGroup); ++token)
      body(token, std::span(floats_at(scratch, thread), floats));
  });
}

}  // namespace

void run(Context& context, const Route& op) {
  for_each_routed_token(context, op.scores.rows, op.scores.columns,
                        [&](int64_t token, std::span<float> shares) {
                          const std::span chosen(row_at(op.chosen, token).as<int32_t>(), op.chosen.columns);
                          copy_row(row_at(op.scores, token), as_row(shares.data()), op.scores.columns);
                          choose_highest(shares, chosen);
                          take_softmax(row_at(op.scores, token), shares);
                          const float divisor = divisor_of(shares, chosen, op.renormalizes);
                          for (size_t j = 0; j < chosen.size(); ++j)
                            floats_at(op.weights, token)[j] = shares[chosen[j]] / divisor;
                        });
}

// With p the softmax and S the divisor:
//   d_p[chosen[j]] = (d_weights[j] - (d_weights . weights, if it renormalizes)) / S
//   d_p += balance_scale pressure        d_scores = p (d_p - p . d_p)
void run(Context& context, const RouteBackward& op) {
  const int64_t experts = op.scores.columns;
  for_each_routed_token(context, op.scores.rows, 2 * experts, [&](int64_t token, std::span<float> scratch) {
    const std::span shares = scratch.first(experts);
    const std::span d_shares = scratch.last(experts);
    const std::span chosen(row_at(op.chosen, token).as<int32_t>(), op.chosen.columns);
    const float* const d_weights = floats_at(op.d_weights, token);
    take_softmax(row_at(op.scores, token), shares);
    op.balance.as<float>()[token] += dot(row_at(op.pressure, token), as_row(shares.data()), experts);
    scale_row(row_at(op.pressure, token), op.balance_scale, as_row(d_shares.data()), experts);

    const float divisor = divisor_of(shares, chosen, op.renormalizes);
    float common = 0;
    for (size_t j = 0; j < chosen.size() && op.renormalizes; ++j)
      common += d_weights[j] * shares[chosen[j]] / divisor;
    for (size_t j = 0; j < chosen.size(); ++j) d_shares[chosen[j]] += (d_weights[j] - common) / divisor;
    const float mean = dot(as_row(shares.data()), as_row(d_shares.data()), experts);
    for (int64_t e = 0; e < experts; ++e) d_shares[e] = shares[e] * (d_shares[e] - mean);
    copy_row(as_row(d_shares.data()), row_at(op.d_scores, token), experts);
  });
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
