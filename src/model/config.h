// The shape of a transformer, and the choices that tell one architecture from another.
#pragma once

#include <optional>
#include <string_view>

#include "model/rotary.h"
#include "ops/operations.h"

namespace gptsmith {

// It picks the usual choices below, and the names in files. The model's code asks only for the choices.
enum class Architecture : uint8_t { gpt2, llama, qwen3, qwen2 };

std::string_view name_of(Architecture architecture);

// Which linear layers have one.
struct Biases {
  bool qkv = true;
  bool attention_out = true;
  bool mlp = true;

  bool operator==(const Biases&) const = default;
};

// A block's linear layers, as files and PEFT tell them apart. GPT-2 has qkv in place of the next three, and
// no gate.
enum class LinearModule : uint8_t { qkv, query, key, value, attention_out, gate, up, down };

// Low-rank adapters: each targeted layer's matrix W acts as W + scale B A, where only A and B are trained.
struct LoraConfig {
  int64_t rank = 0;
  double alpha = 0;
  bool is_rank_stabilized = false;
  uint32_t targets = 0;  // A bit for each LinearModule.

  static uint32_t bit_of(LinearModule module) { return 1U << static_cast<int>(module); }
  bool adapts(LinearModule module) const { return (targets & bit_of(module)) != 0; }
  float scale() const;

  bool operator==(const LoraConfig&) const = default;
};

// A mixture of experts: each block has `count` MLPs, and a router that sends a token to `active` of them.
struct ExpertsConfig {
  int64_t count = 0;
  int64_t active = 0;
  bool renormalizes = true;      // Whether the chosen experts' weights are made to add up to 1.
  double balance_weight = 0.01;  // Of the balance loss, in training. It is no part of the model's function.

  bool operator==(const ExpertsConfig& other) const {
    return count == other.count && active == other.active && renormalizes == other.renormalizes;
  }
};

// What is left out is as in GPT-2.
struct ModelConfig {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t width = 0;
  int64_t context = 0;
  int64_t vocab = 0;  // Without padding.
  float norm_epsilon = 1e-5F;
  int64_t kv_heads = heads;  // Each serves heads / kv_heads query heads.
  int64_t head_size = heads > 0 ? width / heads : 0;
  int64_t mlp_width = 4 * width;  // With experts, each one's.

  Architecture architecture = Architecture::gpt2;
  NormKind norm = NormKind::layer;
  std::optional<RotaryConfig> rotary;  // Otherwise positions are learned.
  bool has_qk_norm = false;            // It needs rotary positions.
  bool has_gated_mlp = false;          // SwiGLU, in place of GELU.
  bool has_tied_head = true;
  std::optional<ExpertsConfig> experts;  // They need a gated MLP without biases.
  Biases biases;
  WeightLayout layout = WeightLayout::in_out;

  bool is_frozen = false;  // Whether its own weights have no gradient. With adapters they have none.
  std::optional<LoraConfig> lora;

  // A new model of that architecture, with this one's layers, heads, width, context and vocabulary.
  ModelConfig as(Architecture kind) const;

  // The same model, frozen, with those adapters if any.
  ModelConfig frozen(const std::optional<LoraConfig>& adapters = {}) const;

  // The context to use where none is asked for. Rotary models have positions for far more than a laptop's
  // memory or patience allows.
  int64_t usual_context() const { return rotary ? std::min<int64_t>(context, 1024) : context; }

  // Throws InputError if the shape is impossible or past the limits below.
  void check() const;

  bool operator==(const ModelConfig&) const = default;
};

// Within these limits no size overflows 64 bits.
constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxWidth = 65536;
constexpr int64_t kMaxMlpWidth = 4 * kMaxWidth;
constexpr int64_t kMaxExperts = 512;
constexpr int64_t kMaxExpertsInAll = 4096;  // With these two, a checkpoint's header stays within its limit.
constexpr int64_t kMaxLayersOfExperts = 256;
constexpr int64_t kMaxLoraRank = 4096;
constexpr int64_t kMaxContext = 1 << 20;
constexpr int64_t kMaxVocab = 1 << 20;

}  // namespace gptsmith
