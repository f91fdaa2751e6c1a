// What a block's forward pass leaves for its backward pass, and how much of it may be dropped in between.
#pragma once

#include "memory/arena.h"

namespace gptsmith {

// From the most memory to the most recomputation. The figures are values kept for each token and channel.
enum class Recompute : uint8_t {
  none,       // 16
  selective,  // 10: the outputs of the norms and the GELU are rebuilt, which takes no matrix product.
  full,       // 1: only the block's input is kept.
  input_too,  // 0: the input is rebuilt as well, from the nearest earlier block that kept its own.
};

struct BlockActivations {
  Buffer input;            // [N, C]   the residual stream on entry
  Buffer attention_input;  // [N, C]
  Buffer qkv;              // [N, 3C]
  Buffer attended;         // [N, C]
  Buffer log_sum_exp;      // [N, H]
  Buffer middle;           // [N, C]   the residual stream between the two branches
  Buffer mlp_input;        // [N, C]
  Buffer expanded;         // [N, 4C]  before the GELU
  Buffer activated;        // [N, 4C]

  void drop(Recompute level) {
    if (level >= Recompute::selective) {
      for (Buffer* cheap : {&attention_input, &mlp_input, &activated}) cheap->reset();
    }
    if (level >= Recompute::full) {
      for (Buffer* costly : {&qkv, &attended, &log_sum_exp, &middle, &expanded}) costly->reset();
    }
    if (level == Recompute::input_too) input.reset();
  }
};

}  // namespace gptsmith
