#include "model/config.h"

#include <array>
#include <cmath>

#include "core/error.h"

namespace gptsmith {

std::string_view name_of(Architecture architecture) {
  constexpr auto kNames = std::to_array<std::string_view>({"gpt2", "llama", "qwen3", "qwen2"});
  return kNames.at(static_cast<size_t>(architecture));
}

ModelConfig ModelConfig::as(Architecture kind) const {
  ModelConfig model{.layers = layers, .heads = heads, .width = width, .context = context, .vocab = vocab};
  if (kind == Architecture::gpt2) return model;
  model.architecture = kind;
  model.norm = NormKind::rms;
  model.norm_epsilon = 1e-6F;
  model.rotary.emplace();
  model.has_qk_norm = kind == Architecture::qwen3;
  model.has_gated_mlp = true;
  model.mlp_width = round_up(8 * width / 3, 64);  // Three such matrices weigh as much as GPT-2's two.
  model.biases = {.qkv = kind == Architecture::qwen2, .attention_out = false, .mlp = false};
  model.layout = WeightLayout::out_in;
  return model;
}

float LoraConfig::scale() const {
  return static_cast<float>(alpha / (is_rank_stabilized ? std::sqrt(rank) : static_cast<double>(rank)));
}

ModelConfig ModelConfig::frozen(const std::optional<LoraConfig>& adapters) const {
  ModelConfig model = *this;
  model.is_frozen = true;
  model.lora = adapters;
  return model;
}

void ModelConfig::check() const {
  const auto check_range = [](std::string_view name, int64_t value, int64_t most) {
    if (value < 1 || value > most) throw InputError("{} is {}; it must be from 1 to {}", name, value, most);
  };
  check_range("the number of layers", layers, kMaxLayers);
  check_range("the width", width, kMaxWidth);
  check_range("the number of heads", heads, kMaxWidth);
  check_range("the context", context, kMaxContext);
  check_range("the vocabulary size", vocab, kMaxVocab);
  if (width % heads != 0 && architecture == Architecture::gpt2) {
    throw InputError(
        "the width, {}, is not a multiple of the {} heads; change [[heads]], or use [[width={}]]", width,
        heads, round_up(width, heads));
  }
  check_range("the MLP's width", mlp_width, kMaxMlpWidth);
  check_range("the size of a head", head_size, kMaxWidth / heads);
  check_range("the number of key-value heads", kv_heads, kMaxWidth);
  if (heads % kv_heads != 0)
    throw InputError("the {} heads cannot share {} key-value heads evenly; change [[kv-heads]]", heads,
                     kv_heads);
  if (experts) {
    check_range("the number of experts", experts->count, kMaxExperts);
    check_range("the number of active experts", experts->active, experts->count);
    check_range("the number of layers with experts", layers, kMaxLayersOfExperts);
    if (layers * experts->count > kMaxExpertsInAll) {
      throw InputError("{} layers of {} experts are too many; the limit is {} experts in all", layers,
                       experts->count, kMaxExpertsInAll);
    }
  }
  if (rotary && head_size % 2 != 0) {
    throw InputError(
        "rotary positions need heads of an even size, and these have {} channels; use [[width={}]]",
        head_size, round_up(width, 2 * heads));
  }
}

}  // namespace gptsmith
