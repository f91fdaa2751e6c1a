// The table of a model's parameters, which its sublayers fill in. Weights, gradients and optimizer state are
// flat buffers that it lays out. Counts, flops, weight decay, Muon's matrices, files and the buckets that
// ranks exchange all follow from it.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/tensor.h"
#include "model/config.h"

namespace gptsmith {

// What a parameter is for. Each file format has its own name for it.
enum class ParameterRole : uint8_t {
  token_embedding,
  position_embedding,
  attention_norm,
  qkv,
  query_norm,
  key_norm,
  attention_out,
  mlp_norm,
  mlp_up,  // In a gated MLP, the gate's outputs come first.
  mlp_down,
  final_norm,
  head,  // Unless it is tied to the token embedding.
  router,
};

// In the order in which a group lays them out, on which the initial values of stored runs depend.
enum class ParameterKind : uint8_t { embedding, linear_weight, linear_bias, norm };

// LoRA's A, [modules x rank, in], and B, [the modules' outputs, rank]. Each module of a layer has its own
// rows.
enum class AdapterFactor : uint8_t { none, down, up };

// An index into WeightViews and GradientViews.
using ParameterId = size_t;
using WeightViews = std::vector<ConstTensor>;
using GradientViews = std::vector<Tensor>;

// A linear layer's matrix or a norm's gain, with its bias.
struct WeightAndBias {
  ParameterId weight = 0;
  std::optional<ParameterId> bias;
};

struct Norm {
  WeightAndBias parameters;
  float epsilon = 0;
  NormKind kind = NormKind::layer;
};

// Some of a linear layer's outputs.
struct ModuleOutputs {
  LinearModule module;
  int64_t first = 0;
  int64_t count = 0;
};

// Those of the linear layer that has that role, in order.
std::vector<ModuleOutputs> modules_of(const ModelConfig& config, ParameterRole role);
// The same, of the modules that have adapters.
std::vector<ModuleOutputs> adapted_modules(const ModelConfig& config, ParameterRole role);

struct Adapter {
  ParameterId down = 0;
  ParameterId up = 0;
  float scale = 1;
  std::vector<ModuleOutputs> modules;
};

struct LinearLayer : WeightAndBias {
  WeightLayout layout = WeightLayout::in_out;
  std::optional<Adapter> adapter;
  bool needs_input_gradient = true;  // Whether anything before it is trained.
};

struct LinearSpec {
  ParameterRole role;
  int64_t layer = 0;
  int64_t in = 0;
  int64_t out = 0;
  bool has_bias = true;
  float deviation = 0;
  std::optional<int64_t> expert;
};

struct ParameterInfo {
  ParameterRole role = ParameterRole::token_embedding;
  ParameterKind kind = ParameterKind::embedding;
  bool is_bias = false;
  std::optional<int64_t> layer;   // None outside the blocks.
  std::optional<int64_t> expert;  // In a mixture, the one whose MLP it is part of.
  int64_t rows = 1;               // As in files.
  int64_t columns = 0;
  int64_t padded_rows = 1;  // As in memory.
  float mean = 0;           // The initial values are normal(mean, deviation).
  float deviation = 0;
  bool is_multiplied = false;  // Whether each token meets all of it in a matrix product.
  AdapterFactor factor = AdapterFactor::none;

  ParameterId id = 0;
  int64_t group = 0;
  int64_t offset = 0;  // Into a flat buffer, in elements. A multiple of 64.
  int64_t end = 0;     // Where the next begins.

  // Matrices have the back end's type for them. The rest are one-row vectors, and always f32.
  bool is_matrix() const { return kind <= ParameterKind::linear_weight; }
  bool decays() const { return is_matrix(); }
  int64_t count() const { return rows * columns; }
  Tensor in(const Tensor& flat) const { return flat.view(offset, padded_rows, columns); }
};

// Fills `out` with one parameter's values, from its element `first` on.
using ValueSource = std::function<void(const ParameterInfo& parameter, int64_t first, std::span<float> out)>;

// A stretch of the flat buffer whose gradients are finished at the same moment of the backward pass.
// Both ends are multiples of kSummaryBlock.
struct ParameterGroup {
  int64_t begin = 0;
  int64_t end = 0;
};

class ParameterTable {
 public:
  // An empty one. Transformer fills it.
  explicit ParameterTable(const ModelConfig& config) : config_(config) {}

  // Each adds to the open group. `layer` is that of the parameter's block.
  ParameterId add(ParameterInfo parameter);
  LinearLayer add_linear(const LinearSpec& spec);
  Norm add_norm(ParameterRole role, std::optional<int64_t> layer, int64_t width);
  ParameterId add_token_table(ParameterRole role);  // A row for each token: the embedding or the head.
  // Lays out what has been added since the last call, if any of it is trained.
  void close_group();

  const ModelConfig& config() const { return config_; }
  // Those that are trained, in the order of the flat buffer.
  const std::vector<ParameterInfo>& entries() const { return entries_; }
  // The others. They have no place in a flat buffer, and so no gradient or optimizer state.
  const std::vector<ParameterInfo>& frozen() const { return frozen_; }
  size_t ids() const { return entries_.size() + frozen_.size(); }
  const std::vector<ParameterGroup>& groups() const { return groups_; }
  // The length of a flat buffer. Its padding is zero and stays zero.
  int64_t size() const { return groups_.empty() ? 0 : groups_.back().end; }

  // The values in all parameters, frozen or not, or in those that `counts`.
  int64_t count(const std::function<bool(const ParameterInfo&)>& counts = {}) const;

  // It locates the frozen ones too. Those have absent gradients.
  WeightViews weight_views(const std::function<ConstTensor(const ParameterInfo&)>& locate) const;
  GradientViews gradient_views(const Tensor& flat) const;

 private:
  Adapter add_adapter(const LinearSpec& spec, std::vector<ModuleOutputs> modules);

  ModelConfig config_;
  std::vector<ParameterInfo> entries_;
  std::vector<ParameterInfo> frozen_;
  std::vector<ParameterGroup> groups_;
  size_t closed_entries_ = 0;
};

// Of initial weights.
constexpr float kWeightDeviation = 0.02F;
// For the linear layers that add to the residual. It keeps the residual's variance independent of the depth.
float branch_deviation(const ModelConfig& config);

}  // namespace gptsmith
