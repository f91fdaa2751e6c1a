// Muon: each matrix of a block moves along its Nesterov momentum, with all singular values brought near 1.
//
// Momentum and the update go element by element, so each rank does its own share. Orthogonalising needs whole
// matrices, so the ranks take a block each in turns: they swap pieces for blocks, and back again. The bits
// are those of a single rank.
#pragma once

#include "model/weights.h"
#include "train/gradients.h"
#include "train/update.h"

namespace gptsmith {

class Muon {
 public:
  Muon(Backend& backend, const Cluster& cluster, const ParameterTable& table, RuleParts parts,
       const OptimizerSettings& settings);

  void apply(const Weights& weights, const Update& update);

  void describe_state(std::vector<StatePiece>& pieces) const {
    parts_.describe("momentum", momentum_, pieces);
  }
  int64_t bytes() const { return momentum_.bytes() + scratch_.bytes(); }

 private:
  enum class Way : uint8_t { to_blocks, to_shares };

  void find_direction(const Update& update, const RulePart& part);
  void swap(const Tensor& flat, int64_t first_layer, Way way);
  void orthogonalize(const Tensor& matrix);

  Backend& backend_;
  Cluster cluster_;
  const ParameterTable& table_;
  RuleParts parts_;
  OptimizerSettings settings_;
  Storage momentum_;  // Always f32, which is as much as Adam's two moments take in bf16.
  Storage scratch_;   // Two of the largest matrix, and two squares of the width.
};

}  // namespace gptsmith
