// A transformer block: attention, then the MLP or a mixture of experts.
#pragma once

#include "model/attention.h"
#include "model/experts.h"
#include "model/mlp.h"

namespace gptsmith {

struct Block {
  struct Saved {
    Slot input{Recompute::input_too};  // [N, C]
    AttentionLayer::Saved attention;
    Slot after_attention{Recompute::full};  // [N, C]
    MlpLayer::Saved mlp;
    ExpertsLayer::Saved experts;

    void drop(Recompute level) {
      for (Slot* slot : {&input, &after_attention}) slot->drop(level);
      for (Slot* slot : attention.slots()) slot->drop(level);
      for (Slot* slot : mlp.slots()) slot->drop(level);
      for (Slot* slot : experts.slots()) slot->drop(level);
    }
  };

  Block(ParameterTable& table, int64_t layer) : attention(table, table.config(), layer) {
    if (table.config().experts) {
      experts.emplace(table, table.config(), layer);
    } else {
      mlp.emplace(table, table.config(), layer);
    }
  }

  void forward(Pass& pass, Saved& saved, Slot& out) const {
    attention.forward(pass, saved.input, saved.attention, saved.after_attention);
    if (mlp) mlp->forward(pass, saved.after_attention, saved.mlp, out);
    if (experts) experts->forward(pass, saved.after_attention, saved.experts, out);
  }

  void backward(Pass& pass, Saved saved, const Tensor& d_residual) const {
    if (experts) experts->backward(pass, saved.after_attention, std::move(saved.experts), d_residual);
    if (mlp) mlp->backward(pass, saved.after_attention, std::move(saved.mlp), d_residual);
    attention.backward(pass, saved.input, std::move(saved.attention), d_residual);
  }

  AttentionLayer attention;
  std::optional<MlpLayer> mlp;  // It has one of these two.
  std::optional<ExpertsLayer> experts;
};

}  // namespace gptsmith
