// What the update rules have in common.
#pragma once

#include "checkpoint/optimizer_files.h"
#include "core/random.h"
#include "train/shares.h"

namespace gptsmith {

enum class Algorithm : uint8_t { adamw, muon };

struct OptimizerSettings {
  Algorithm algorithm = Algorithm::adamw;
  double beta1 = 0.9;
  double beta2 = 0.95;
  double muon_momentum = 0.95;
  double muon_scale = 0.2;  // The root mean square of Muon's update, in units of the rate.
  double weight_decay = 0.1;
  double clip = 1;  // 0 for none.
  DType state = DType::f32;
};

struct Update {
  Tensor gradients;  // Laid out as the share.
  Tensor spare;      // A flat buffer that the update may overwrite. On a single rank it may be `gradients`.
  double gradient_scale = 1;
  double rate = 0;
  RandomStream rounding;
};

// A part of a rank's share that one rule updates.
struct RulePart {
  OwnedPiece piece;
  bool decays = false;
  int64_t state_offset = 0;

  Tensor in_state(const Tensor& state) const { return state.slice(state_offset, piece.length); }
};

// A rule's parts. Its state holds them end to end, and nothing for the other rule's.
struct RuleParts {
  std::vector<RulePart> list;
  int64_t size = 0;

  void add(const OwnedPiece& piece, bool decays) {
    if (piece.length == 0) return;
    list.push_back({piece, decays, size});
    size += piece.length;
  }

  void describe(const std::string& name, const Tensor& state, std::vector<StatePiece>& pieces) const {
    for (const RulePart& part : list) pieces.push_back({name, part.piece.begin, part.in_state(state)});
  }
};

}  // namespace gptsmith
