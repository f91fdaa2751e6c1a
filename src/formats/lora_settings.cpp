#include "formats/lora_settings.h"

#include <fmt/ranges.h>

#include <sstream>

#include "core/error.h"
#include "formats/experts_config.h"

namespace gptsmith {
namespace {

std::string names_in(const ModelConfig& config, uint32_t targets) {
  std::vector<std::string_view> names;
  for (const LinearModule module : modules_in(config)) {
    if ((targets & LoraConfig::bit_of(module)) != 0)
      names.push_back(module_name(config.architecture, module));
  }
  return fmt::format("{}", fmt::join(names, ","));
}

// As in PEFT, a name matches each module whose own ends in it.
uint32_t targets_named(const std::vector<std::string>& lists, const ModelConfig& config) {
  uint32_t targets = 0;
  std::istringstream names(fmt::format("{},", fmt::join(lists, ",")));
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    uint32_t matches = 0;
    for (const LinearModule module : modules_in(config)) {
      const bool is_named =
          fmt::format(".{}", module_name(config.architecture, module)).ends_with('.' + name);
      if (is_named || name == "all-linear") matches |= LoraConfig::bit_of(module);
    }
    if (matches == 0)
      throw InputError("[[lora-targets]]: a {} has no layer '{}'{}. It has {}", model_type_of(config), name,
                       config.experts ? " that can be adapted" : "", names_in(config, ~0U));
    targets |= matches;
  }
  return targets;
}

}  // namespace

void LoraSettings::declare(SettingTable& table) {
  using enum Effect;
  table.section("LoRA");
  table.count("lora", rank, "Freeze the model, and train adapters of this rank")
      .shown_as("RANK")
      .between(1, kMaxLoraRank)
      .affects(fixed)
      .since_version(2);
  table.number("lora-alpha", alpha, "An adapter is scaled by this over its rank; by default, twice the rank")
      .between(1e-6, 1e6)
      .affects(fixed)
      .since_version(2);
  table
      .list("lora-targets", targets,
            "The layers to adapt, as in q_proj,v_proj; by default, every linear layer of the blocks")
      .shown_as("NAMES")
      .affects(fixed)
      .since_version(2);
  table
      .choice("base-weights", base_weights, {"stored", "q8"},
              "The frozen weights' type; by default their file's, or q8 if only that fits [[memory-budget]]")
      .affects(mathematics)
      .since_version(2);
  table.idle_if(
      {"lora-alpha", "lora-targets", "base-weights"}, [this] { return !rank; }, "there is no [[lora]]");
}

ModelConfig LoraSettings::settle(const ModelConfig& base, const std::optional<ModelFacts>& pretrained) {
  if (!rank) {
    *this = {};
    return base;
  }
  LoraConfig lora{
      .rank = *rank, .alpha = 2 * static_cast<double>(*rank), .targets = targets_named({"all-linear"}, base)};
  const bool continues = pretrained && pretrained->is_adapter;
  if (continues && pretrained->config.lora) lora = *pretrained->config.lora;
  lora.rank = *rank;
  lora.alpha = fill(alpha, lora.alpha);
  if (!targets.empty()) lora.targets = targets_named(targets, base);
  targets = {names_in(base, lora.targets)};
  if (continues && lora != pretrained->config.lora) {
    const std::optional<LoraConfig>& own = pretrained->config.lora;
    throw InputError(
        "[[lora]] trains the adapters that the run starts or resumes from, and {}. For others, merge these "
        "with `gptsmith export` and start from that",
        own ? compose("those have [[lora={}]] [[lora-alpha={}]] [[lora-targets={}]]", own->rank, own->alpha,
                      names_in(base, own->targets))
            : "those differ from block to block");
  }
  if (base_weights == BaseWeights::q8 && !suits_q8(base))
    throw InputError("[[base-weights=q8]] needs a model whose widths are multiples of {}", kQ8Block);
  return base.frozen(lora);
}

bool suits_q8(const ModelConfig& config) {
  return config.width % kQ8Block == 0 && config.mlp_width % kQ8Block == 0 &&
         config.heads * config.head_size % kQ8Block == 0;
}

}  // namespace gptsmith
