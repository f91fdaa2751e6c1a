#include "model/parameters.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "ops/operations.h"

namespace gptsmith {

std::vector<ModuleOutputs> modules_of(const ModelConfig& config, ParameterRole role) {
  using enum LinearModule;
  const int64_t queries = config.heads * config.head_size;
  const int64_t keys = config.kv_heads * config.head_size;
  if (role == ParameterRole::attention_out) return {{attention_out, 0, config.width}};
  if (role == ParameterRole::mlp_down) return {{down, 0, config.width}};
  if (role == ParameterRole::qkv && config.architecture == Architecture::gpt2)
    return {{qkv, 0, queries + 2 * keys}};
  if (role == ParameterRole::qkv)
    return {{query, 0, queries}, {key, queries, keys}, {value, queries + keys, keys}};
  if (role != ParameterRole::mlp_up) return {};
  if (!config.has_gated_mlp) return {{up, 0, config.mlp_width}};
  return {{gate, 0, config.mlp_width}, {up, config.mlp_width, config.mlp_width}};
}

std::vector<ModuleOutputs> adapted_modules(const ModelConfig& config, ParameterRole role) {
  std::vector<ModuleOutputs> modules = modules_of(config, role);
  std::erase_if(modules,
                [&](const ModuleOutputs& one) { return !config.lora || !config.lora->adapts(one.module); });
  return modules;
}

ParameterId ParameterTable::add(ParameterInfo parameter) {
  parameter.id = ids();
  parameter.group = std::ssize(groups_);
  parameter.padded_rows = std::max(parameter.padded_rows, parameter.rows);
  const bool is_frozen = config_.is_frozen && parameter.factor == AdapterFactor::none;
  return (is_frozen ? frozen_ : entries_).emplace_back(parameter).id;
}

LinearLayer ParameterTable::add_linear(const LinearSpec& spec) {
  const bool is_in_out = config_.layout == WeightLayout::in_out;
  LinearLayer linear{{add({.role = spec.role,
                           .kind = ParameterKind::linear_weight,
                           .layer = spec.layer,
                           .expert = spec.expert,
                           .rows = is_in_out ? spec.in : spec.out,
                           .columns = is_in_out ? spec.out : spec.in,
                           .deviation = spec.deviation,
                           .is_multiplied = true})},
                     config_.layout};
  if (spec.has_bias) {
    linear.bias = add({.role = spec.role,
                       .kind = ParameterKind::linear_bias,
                       .is_bias = true,
                       .layer = spec.layer,
                       .columns = spec.out});
  }
  linear.needs_input_gradient = !config_.is_frozen || !entries_.empty();
  if (auto modules = adapted_modules(config_, spec.role); !modules.empty())
    linear.adapter = add_adapter(spec, std::move(modules));
  return linear;
}

// B starts at zero, so the model starts as its base. A has the variance of PEFT's uniform values.
Adapter ParameterTable::add_adapter(const LinearSpec& spec, std::vector<ModuleOutputs> modules) {
  const LoraConfig& lora = config_.lora.value();
  const ParameterInfo down{.role = spec.role,
                           .kind = ParameterKind::linear_weight,
                           .layer = spec.layer,
                           .rows = std::ssize(modules) * lora.rank,
                           .columns = spec.in,
                           .deviation = 1 / std::sqrt(3 * static_cast<float>(spec.in)),
                           .is_multiplied = true,
                           .factor = AdapterFactor::down};
  ParameterInfo up{.role = spec.role,
                   .kind = down.kind,
                   .layer = spec.layer,
                   .rows = 0,
                   .columns = lora.rank,
                   .is_multiplied = true,
                   .factor = AdapterFactor::up};
  for (const ModuleOutputs& module : modules) up.rows += module.count;
  return {add(down), add(up), lora.scale(), std::move(modules)};
}

Norm ParameterTable::add_norm(ParameterRole role, std::optional<int64_t> layer, int64_t width) {
  Norm norm{.parameters = {add(
                {.role = role, .kind = ParameterKind::norm, .layer = layer, .columns = width, .mean = 1})},
            .epsilon = config_.norm_epsilon,
            .kind = config_.norm};
  if (norm.kind == NormKind::layer) {
    norm.parameters.bias =
        add({.role = role, .kind = ParameterKind::norm, .is_bias = true, .layer = layer, .columns = width});
  }
  return norm;
}

ParameterId ParameterTable::add_token_table(ParameterRole role) {
  return add({.role = role,
              .rows = config_.vocab,
              .columns = config_.width,
              .padded_rows = padded_vocab(config_.vocab),
              .deviation = kWeightDeviation,
              .is_multiplied = role == ParameterRole::head || config_.has_tied_head});
}

// Sorting by kind lets one call of the optimizer cover all the matrices, and another all the vectors.
void ParameterTable::close_group() {
  constexpr int64_t kAlignment = 64;
  const std::span added = std::span(entries_).subspan(closed_entries_);
  if (added.empty()) return;
  std::ranges::sort(added, {},
                    [](const ParameterInfo& parameter) { return std::pair(parameter.kind, parameter.id); });
  int64_t end = size();
  for (ParameterInfo& parameter : added) {
    parameter.offset = end;
    parameter.end = end = round_up(end + parameter.padded_rows * parameter.columns, kAlignment);
  }
  added.back().end = round_up(end, kSummaryBlock);
  groups_.push_back({size(), added.back().end});
  closed_entries_ = entries_.size();
}

int64_t ParameterTable::count(const std::function<bool(const ParameterInfo&)>& counts) const {
  int64_t total = 0;
  for (const auto* list : {&entries_, &frozen_}) {
    for (const ParameterInfo& parameter : *list)
      total += !counts || counts(parameter) ? parameter.count() : 0;
  }
  return total;
}

WeightViews ParameterTable::weight_views(
    const std::function<ConstTensor(const ParameterInfo&)>& locate) const {
  WeightViews views(ids());
  for (const auto* list : {&entries_, &frozen_}) {
    for (const ParameterInfo& parameter : *list) views[parameter.id] = locate(parameter);
  }
  return views;
}

GradientViews ParameterTable::gradient_views(const Tensor& flat) const {
  GradientViews views(ids());
  for (const ParameterInfo& parameter : entries_) views[parameter.id] = parameter.in(flat);
  return views;
}

float branch_deviation(const ModelConfig& config) {
  return kWeightDeviation / std::sqrt(2.0F * static_cast<float>(config.layers));  // Two branches a block.
}

}  // namespace gptsmith
