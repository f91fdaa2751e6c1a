#include "formats/experts_config.h"

#include <nlohmann/json.hpp>

#include "core/events.h"
#include "formats/llama_config.h"

namespace gptsmith {
namespace {

void refuse_other_mixtures(const JsonValue& json, bool is_mixtral) {
  if (json.has("router_jitter_noise") && json["router_jitter_noise"].number() != 0)
    json["router_jitter_noise"].refuse("0");
  if (json.has("decoder_sparse_step") && json["decoder_sparse_step"].number() != 1)
    json["decoder_sparse_step"].refuse("1");
  if (json.has("mlp_only_layers") && !json["mlp_only_layers"].raw().empty())
    json["mlp_only_layers"].refuse("empty");
  for (const char* key : {"attention_bias", "mlp_bias"}) {
    if (is_mixtral && json.has(key) && json[key].boolean()) json[key].refuse("false in a Mixtral");
  }
}

}  // namespace

std::string_view model_type_of(const ModelConfig& config) {
  if (!config.experts) return name_of(config.architecture);
  return config.architecture == Architecture::llama ? "mixtral" : "qwen3_moe";
}

ModelConfig with_experts(ModelConfig dense, int64_t count, int64_t active) {
  const auto refuse_if = [](bool condition, std::string_view reason) {
    if (condition) throw InputError("{}. A Llama without biases or a Qwen3 can have experts", reason);
  };
  refuse_if(dense.architecture == Architecture::gpt2,
            "transformers and llama.cpp have no GPT-2 with experts");
  refuse_if(dense.architecture == Architecture::qwen2,
            "a Qwen2 with experts also has a shared one in each block, which gptsmith lacks");
  refuse_if(dense.architecture == Architecture::llama && (dense.biases.qkv || dense.biases.mlp),
            "a Llama with experts is saved as a Mixtral, which has no place for this one's biases");
  if (active > count)
    throw InputError("[[active-experts]] is {}, but there are {} [[experts]]", active, count);
  if (active == 1)
    warn(
        "with [[active-experts=1]] the chosen one's weight is always 1, so the router learns only to "
        "balance");
  dense.experts = {.count = count, .active = active};
  dense.check();
  return dense;
}

ModelConfig experts_from_json(const JsonValue& json, Architecture architecture) {
  const bool is_mixtral = architecture == Architecture::llama;
  refuse_other_mixtures(json, is_mixtral);
  ModelConfig config = llama_from_json(json, architecture, is_mixtral ? kMixtralDefaults : kQwen3MoeDefaults);
  const auto read = [&](std::initializer_list<const char*> keys, int64_t value, int64_t most) {
    for (const char* key : keys) value = json.has(key) ? json[key].integer(1, most) : value;
    return value;
  };
  if (is_mixtral) {
    config.norm_epsilon = 1e-5F;
  } else {
    config.mlp_width = read({"moe_intermediate_size"}, 768, kMaxMlpWidth);
  }
  ExpertsConfig& experts = config.experts.emplace();
  experts.count = read({"num_local_experts", "num_experts"}, is_mixtral ? 8 : 128, kMaxExperts);
  experts.active = read({"num_experts_per_tok"}, is_mixtral ? 2 : 8, experts.count);
  experts.renormalizes = is_mixtral || (json.has("norm_topk_prob") && json["norm_topk_prob"].boolean());
  experts.balance_weight = json.has("router_aux_loss_coef") ? json["router_aux_loss_coef"].number() : 0.001;
  if (experts.balance_weight < 0 || experts.balance_weight > 100)
    json["router_aux_loss_coef"].refuse("from 0 to 100");
  return config;
}

void add_experts_to_json(const ModelConfig& config, Json& json) {
  const ExpertsConfig& experts = config.experts.value();
  json["num_experts_per_tok"] = experts.active;
  json["router_aux_loss_coef"] = experts.balance_weight;
  if (config.architecture == Architecture::llama) {
    json["architectures"] = {"MixtralForCausalLM"};
    json["num_local_experts"] = experts.count;
    json["sliding_window"] = nullptr;  // Some versions of transformers have one by default.
    for (const char* key : {"attention_bias", "mlp_bias"}) json.erase(key);
  } else {
    json["architectures"] = {"Qwen3MoeForCausalLM"};
    json["num_experts"] = experts.count;
    json["moe_intermediate_size"] = config.mlp_width;
    json["norm_topk_prob"] = experts.renormalizes;
  }
}

}  // namespace gptsmith
