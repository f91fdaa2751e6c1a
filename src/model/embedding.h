// out = dropout(token_table[token] + position_table[position]). Rotary positions have no table. They leave
// their angles with the pass, for attention.
#pragma once

#include "model/pass.h"

namespace gptsmith {

class Embedding {
 public:
  Embedding(ParameterTable& table, const ModelConfig& config)
      : tokens_(table.add_token_table(ParameterRole::token_embedding)), is_head_too_(config.has_tied_head) {
    if (config.rotary) {
      frequencies_ = config.rotary->frequencies(config.head_size);
      amplitude_ = static_cast<float>(config.rotary->amplitude);
    } else {
      positions_ = table.add({.role = ParameterRole::position_embedding,
                              .rows = config.context,
                              .columns = config.width,
                              .deviation = kWeightDeviation});
    }
  }

  ParameterId token_table() const { return tokens_; }

  void forward(Pass& pass, Slot& out) const {
    if (!positions_) pass.find_angles(frequencies_, amplitude_);
    if (!pass.claim(out, pass.weight(tokens_).columns)) return;
    pass.run(Embed{.tokens = pass.batch().tokens,
                   .positions = pass.batch().positions,
                   .token_table = pass.weight(tokens_),
                   .position_table = pass.weight(positions_),
                   .out = out});
    pass.dropout(out, kDropoutSite);
  }

  // A tied head has already written the token table's gradient. This adds to that.
  void backward(Pass& pass, const Tensor& d_out) const {
    pass.dropout(d_out, kDropoutSite);
    if (pass.write() == Write::overwrite) {
      if (positions_) pass.run(Zero{.target = pass.gradient(positions_)});
      if (!is_head_too_) pass.run(Zero{.target = pass.gradient(tokens_)});
    }
    pass.run(EmbedBackward{.tokens = pass.batch().tokens,
                           .positions = pass.batch().positions,
                           .d_out = d_out,
                           .d_token_table = pass.gradient(tokens_),
                           .d_position_table = pass.gradient(positions_)});
  }

 private:
  static constexpr int64_t kDropoutSite = 0;

  ParameterId tokens_;  // [V, C]
  bool is_head_too_;
  std::optional<ParameterId> positions_;  // [context, C]
  std::vector<float> frequencies_;        // Of rotary positions.
  float amplitude_ = 1;
};

}  // namespace gptsmith
