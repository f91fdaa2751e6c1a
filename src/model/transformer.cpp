#include "model/transformer.h"

#include <fmt/format.h>

#include "core/units.h"

namespace gptsmith {

namespace {

const ModelConfig& checked(const ModelConfig& config) {
  config.check();
  return config;
}

// The first few experts stand for those that a token chooses.
bool is_counted_active(const ParameterInfo& parameter, const ModelConfig& config) {
  return !parameter.expert || *parameter.expert < config.experts.value().active;
}

}  // namespace

// The groups of parameters are the embeddings, each block, and the final norm with an untied head. With
// adapters, only the blocks are.
Transformer::Transformer(const ModelConfig& config) : table_(checked(config)), embedding_(table_, config) {
  table_.close_group();
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    blocks_.emplace_back(table_, layer);
    table_.close_group();
  }
  final_norm_ = table_.add_norm(ParameterRole::final_norm, std::nullopt, config.width);
  head_ = {config.has_tied_head ? embedding_.token_table() : table_.add_token_table(ParameterRole::head),
           config.vocab};
  table_.close_group();
}

Buffer Transformer::forward(Pass& pass, Tape& tape) const {
  Slot hidden(Recompute::selective);
  embedding_.forward(pass, tape.input());
  for (int64_t layer = 0; layer < std::ssize(blocks_); ++layer) tape.forward(pass, layer);
  pass.norm(hidden, tape.output(), final_norm_);
  return {std::move(hidden)};
}

// One buffer carries the residual's gradient from the head down to the embeddings.
void Transformer::backward(Pass& pass, Tape& tape, Buffer d_hidden,
                           const std::function<void(int64_t)>& on_group_done) const {
  const Buffer d_residual = pass.norm_backward(d_hidden, tape.output(), final_norm_);
  d_hidden.reset();
  tape.output().reset();
  int64_t group = std::ssize(table_.groups());
  if (!config().is_frozen) on_group_done(--group);
  for (int64_t layer = std::ssize(blocks_) - 1; layer >= 0; --layer) {
    blocks_[layer].backward(pass, tape.restore(pass, layer), d_residual);
    on_group_done(--group);
  }
  if (config().is_frozen) return;
  embedding_.backward(pass, d_residual);
  on_group_done(--group);
}

// A multiplied weight costs 2 in the forward pass, and the backward pass twice the forward. A frozen one
// spares one of the three products.
double Transformer::training_flops_per_token(int64_t context) const {
  const auto products_in = [&](const std::vector<ParameterInfo>& parameters) {
    int64_t weights = 0;
    for (const ParameterInfo& parameter : parameters)
      weights += parameter.is_multiplied && is_counted_active(parameter, config()) ? parameter.count() : 0;
    return 2 * weights;
  };
  int64_t flops = 3 * products_in(table_.entries()) + 2 * products_in(table_.frozen());
  for (const Block& block : blocks_) flops += 3 * block.attention.flops_per_token(context);
  return static_cast<double>(flops);
}

int64_t active_parameter_count(const ModelConfig& config) {
  return parameter_table(config).count([&](const ParameterInfo& parameter) {
    return parameter.factor == AdapterFactor::none && is_counted_active(parameter, config);
  });
}

int64_t parameter_count(const ModelConfig& config) {
  return parameter_table(config).count(
      [](const ParameterInfo& parameter) { return parameter.factor == AdapterFactor::none; });
}

int64_t trained_parameter_count(const ModelConfig& config) {
  return parameter_table(config).count() - (config.is_frozen ? parameter_count(config) : 0);
}

std::string describe_model(const ModelConfig& config) {
  const std::string adapters = config.lora ? fmt::format("; LoRA of rank {} trains {}", config.lora->rank,
                                                         format_short_count(trained_parameter_count(config)))
                                           : "";
  const std::string experts =
      config.experts ? fmt::format("; {} of {} experts make {} active", config.experts->active,
                                   config.experts->count, format_short_count(active_parameter_count(config)))
                     : "";
  const bool is_gpt2 = config.architecture == Architecture::gpt2;
  return fmt::format(
      "{} parameters: {}layers {}, heads {}{}, width {}{}, context {}, vocabulary {}{}{}",
      format_short_count(parameter_count(config)),
      is_gpt2 ? "" : fmt::format("{}, ", name_of(config.architecture)), config.layers, config.heads,
      config.kv_heads == config.heads ? "" : fmt::format(" ({} key-value)", config.kv_heads), config.width,
      config.mlp_width == 4 * config.width ? "" : fmt::format(", MLP {}", config.mlp_width), config.context,
      format_count(config.vocab), experts, adapters);
}

}  // namespace gptsmith
