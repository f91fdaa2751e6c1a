// Sparse upcycling: a dense model becomes a mixture of experts that computes the same function.
#pragma once

#include <string>

#include "core/settings.h"
#include "formats/experts_config.h"

namespace gptsmith {

struct UpcycleSettings {
  std::string model;
  std::string out;
  int64_t experts = 8;
  int64_t active_experts = kUsualActiveExperts;
  int64_t seed = 1337;

  void declare(SettingTable& table);
};

// Returns the new model's shape.
ModelConfig upcycle_model(const UpcycleSettings& settings);

}  // namespace gptsmith
