// Where a batch's tokens go in a mixture of experts.
// Shapes: N tokens, each of which chooses k of E experts, in each of L layers.
#pragma once

#include <span>
#include <vector>

#include "model/batch.h"
#include "model/config.h"

namespace gptsmith {

// Each expert's rows, in a buffer that has a row for each of the N k choices, sorted by expert and then by
// token. No token is dropped, so the buffer's size is known beforehand, and an expert has at most N rows.
struct ExpertRows {
  int64_t count_of(int64_t expert) const { return starts[expert + 1] - starts[expert]; }
  Tensor of(int64_t expert, const Tensor& sorted) const {
    return sorted.slice_rows(starts[expert], count_of(expert));
  }

  std::vector<int64_t> starts;  // Each expert's first row, and then the end.
};

// One layer's choices, sorted so.
struct Dispatch {
  // `chosen` is [N, k].
  Dispatch(std::span<const int32_t> chosen, const ExpertsConfig& experts);

  ExpertRows groups;
  std::vector<int32_t> choices;  // Each row's index into `chosen`.
  std::vector<int32_t> tokens;   // Each row's token.
  std::vector<int32_t> rows;     // Each choice's row.
};

// The loss that keeps the load even, on one batch. For each sequence it is E sum(f P), where f is each
// expert's choices per token and P its mean probability, over all layers together, as in transformers. An
// even load gives k. Taking it by sequence keeps the micro-batch out of the mathematics.
class BalanceLoss {
 public:
  // `weights` has each sequence's part in the sum. One with 0, such as padding, is not in the load either.
  BalanceLoss(const ModelConfig& config, std::span<const Sequence> sequences, std::vector<double> weights);

  // The forward pass calls it. A layer that is computed again is not counted again.
  void count(int64_t layer, std::span<const int32_t> chosen);
  // Between the two passes. The gradient will be that of `scale` times the weighted sum.
  void prepare_backward(Backend& backend, Arena& arena, RowCount tokens, float scale);
  // Fills in the fields that are this loss's.
  void add_to(RouteBackward& backward) const;

  // The weighted sum, after the backward pass. It waits for the device.
  double total(Backend& backend) const;
  // [L, E]: how often each expert was chosen.
  std::span<const double> load() const { return load_; }

 private:
  ExpertsConfig experts_;
  int64_t layers_;
  std::span<const Sequence> sequences_;
  std::vector<double> weights_;
  int64_t layers_counted_ = 0;
  std::vector<double> load_;
  std::vector<int64_t> by_sequence_;  // [sequences, E]: the choices in all layers.
  Buffer pressure_;                   // These three are RouteBackward's.
  Buffer balance_;
  float scale_ = 0;
};

}  // namespace gptsmith
