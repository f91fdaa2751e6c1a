// How users ask for adapters.
#pragma once

#include "core/settings.h"
#include "formats/model_files.h"

namespace gptsmith {

struct LoraSettings {
  enum class BaseWeights : uint8_t { stored, q8 };

  std::optional<int64_t> rank;
  std::optional<double> alpha;
  std::vector<std::string> targets;
  std::optional<BaseWeights> base_weights;  // If it is unset, the planner chooses.

  void declare(SettingTable& table);

  // Fills in what was left out, but for base_weights, and returns `base` with any adapters. Those of an
  // adapter that the run starts from are trained further. Throws InputError.
  ModelConfig settle(const ModelConfig& base, const std::optional<ModelFacts>& pretrained);
};

// Whether every linear layer's rows are whole blocks of q8.
bool suits_q8(const ModelConfig& config);

}  // namespace gptsmith
