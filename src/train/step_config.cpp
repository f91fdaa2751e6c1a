#include "train/step_config.h"

#include "model/transformer.h"

namespace gptsmith {

void UpdateSettings::declare(SettingTable& table) {
  using enum Effect;
  table.number("beta1", beta1, "Decay of the gradient's running mean")
      .between(0, 0.99999)
      .affects(mathematics);
  table.number("beta2", beta2, "Decay of its running square").between(0, 0.99999).affects(mathematics);
  table.number("muon-momentum", muon_momentum, "Decay of Muon's momentum")
      .between(0, 0.99999)
      .affects(mathematics);
  table.number("muon-scale", muon_scale, "Root mean square of Muon's update, in units of the rate")
      .between(0, 100)
      .affects(mathematics);
  table.number("weight-decay", weight_decay, "On matrices and embeddings only")
      .at_least(0)
      .affects(mathematics);
  table.number("clip", clip, "The limit on the gradient's global norm; 0 for none")
      .at_least(0)
      .affects(mathematics);
  table.number("dropout", dropout, "On the embeddings and the residual branches")
      .between(0, 0.9)
      .affects(mathematics);
  table.number("ema", average_decay, "Also validate and save a moving average of the weights; try 0.999")
      .between(0, 0.999999)
      .shown_as("DECAY")
      .affects(mathematics);
  table
      .number("embedding-lr-scale", embedding_rate_scale,
              "The token embedding's rate, as a multiple of [[lr]]")
      .between(1e-3, 1e3)
      .affects(mathematics)
      .since_version(2);
  table
      .choice("embedding-update", embedding_update, {"dense", "lazy"},
              "lazy skips the rows of the token embedding and the head that a step did not use")
      .affects(mathematics)
      .since_version(2);
  table
      .count("sampled-softmax", sampled_softmax,
             "Train on the logits of this many tokens of the vocabulary a step; 0 for all")
      .between(0, kMaxVocab)
      .affects(mathematics)
      .since_version(2);
}

double StepConfig::flops_per_token() const {
  ModelConfig multiplied = model;
  multiplied.vocab = update.sampled_softmax.value_or(model.vocab);
  return Transformer(multiplied).training_flops_per_token(context);
}

}  // namespace gptsmith
