// How users say which model to train: by a size's name, by its numbers, or by weights to start from.
#pragma once

#include <optional>
#include <string>

#include "core/settings.h"
#include "model/config.h"

namespace gptsmith {

struct ModelSettings {
  std::optional<std::string> size;
  std::optional<std::string> from;
  std::optional<int64_t> layers;
  std::optional<int64_t> heads;
  std::optional<int64_t> width;
  std::optional<int64_t> context;
  std::optional<Architecture> architecture;  // Unset for a GPT-2, once settled.
  std::optional<int64_t> kv_heads;
  std::optional<int64_t> mlp_width;
  enum class Head : uint8_t { tied, untied };
  std::optional<Head> head;
  std::optional<int64_t> experts;
  std::optional<int64_t> active_experts;
  std::optional<double> balance_weight;

  void declare(SettingTable& table);
  bool names_a_shape() const { return size || from || layers || heads || width; }

  // Fills in the numbers that were left out, and returns the model's shape. `pretrained` is the shape of
  // what `from` names, and `vocab` is the data's. Throws InputError if they disagree.
  ModelConfig settle(const std::optional<ModelConfig>& pretrained, int64_t vocab);
};

}  // namespace gptsmith
