#include "model/parameters.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "ops/operations.h"

namespace gptsmith {

ParameterId ParameterTable::add(ParameterInfo parameter) {
  parameter.id = entries_.size();
  parameter.group = std::ssize(groups_);
  parameter.padded_rows = std::max(parameter.padded_rows, parameter.rows);
  return entries_.emplace_back(parameter).id;
}

LinearLayer ParameterTable::add_linear(const LinearSpec& spec) {
  const bool is_in_out = config_.layout == WeightLayout::in_out;
  LinearLayer linear{{add({.role = spec.role,
                           .kind = ParameterKind::linear_weight,
                           .layer = spec.layer,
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
  return linear;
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
  for (const ParameterInfo& parameter : entries_) {
    if (!counts || counts(parameter)) total += parameter.count();
  }
  return total;
}

WeightViews ParameterTable::weight_views(
    const std::function<ConstTensor(const ParameterInfo&)>& locate) const {
  WeightViews views(entries_.size());
  for (const ParameterInfo& parameter : entries_) views[parameter.id] = locate(parameter);
  return views;
}

GradientViews ParameterTable::gradient_views(const Tensor& flat) const {
  GradientViews views(entries_.size());
  for (const ParameterInfo& parameter : entries_) views[parameter.id] = parameter.in(flat);
  return views;
}

float branch_deviation(const ModelConfig& config) {
  return kWeightDeviation / std::sqrt(2.0F * static_cast<float>(config.layers));  // Two branches a block.
}

}  // namespace gptsmith
