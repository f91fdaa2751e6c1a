#include "formats/config_json.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/units.h"
#include "formats/experts_config.h"
#include "formats/llama_config.h"
#include "formats/sizes.h"

namespace gptsmith {
namespace {

// The names that transformers has for the tanh form of GELU.
constexpr auto kTanhGelus = std::to_array<std::string_view>(
    {"gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast", "gelu_accurate"});

void require_plain_gpt2(const JsonValue& json) {
  if (json.has("activation_function")) {
    const JsonValue activation = json["activation_function"];
    if (std::ranges::count(kTanhGelus, activation.text()) == 0)
      activation.refuse(R"("gelu_new", as in GPT-2)");
  }
  const auto require_switch = [&](std::string_view key, bool wanted) {
    if (json.has(key) && json[key].boolean() != wanted)
      json[key].refuse(fmt::format("{}, as in GPT-2", wanted));
  };
  require_switch("scale_attn_weights", true);
  require_switch("scale_attn_by_inverse_layer_idx", false);
  require_switch("add_cross_attention", false);
  for (const std::string_view key : {"pruned_heads", "quantization_config"}) {
    if (json.has(key) && !json[key].raw().empty()) json[key].refuse("empty, as in GPT-2");
  }
}

std::string_view torch_name(DType dtype) {
  if (dtype == DType::bf16) return "bfloat16";
  return dtype == DType::f16 ? "float16" : "float32";
}

ModelConfig gpt2_from_json(const JsonValue& json) {
  require_plain_gpt2(json);
  ModelConfig config = default_size();
  // transformers also takes the names that other models use, and lets them win.
  const auto read = [&](int64_t& value, std::initializer_list<std::string_view> keys, int64_t most) {
    for (const std::string_view key : keys) {
      if (json.has(key)) value = json[key].integer(1, most);
    }
  };
  read(config.layers, {"n_layer", "num_hidden_layers"}, kMaxLayers);
  read(config.heads, {"n_head", "num_attention_heads"}, kMaxWidth);
  read(config.width, {"n_embd", "hidden_size"}, kMaxWidth);
  read(config.context, {"n_positions", "max_position_embeddings"}, kMaxContext);
  read(config.vocab, {"vocab_size"}, kMaxVocab);

  if (config.width % config.heads != 0) {
    throw InputError(R"({}: "n_embd", {}, is not a multiple of "n_head", {})", json.source(), config.width,
                     config.heads);
  }
  config = config.as(Architecture::gpt2);
  read(config.mlp_width, {"n_inner"}, kMaxMlpWidth);
  return config;
}

Json gpt2_to_json(const ModelConfig& config, double dropout) {
  Json json = {
      {"architectures", Json::array({"GPT2LMHeadModel"})},
      {"n_layer", config.layers},
      {"n_head", config.heads},
      {"n_embd", config.width},
      {"n_positions", config.context},
      {"n_ctx", config.context},  // llama.cpp's converter reads this one.
      {"activation_function", "gelu_new"},
      {"embd_pdrop", dropout},
      {"resid_pdrop", dropout},
      {"attn_pdrop", 0.0},
  };
  if (config.mlp_width != 4 * config.width) json["n_inner"] = config.mlp_width;
  return json;
}

ModelConfig shape_from_json(const JsonValue& json) {
  using enum Architecture;
  if (!json.has("model_type") && json.has("n_embd"))
    return gpt2_from_json(json);  // The oldest files name no type.
  const std::string type = json["model_type"].text();
  if (type == "gpt2") return gpt2_from_json(json);
  if (type == "llama") return llama_from_json(json, llama, kLlamaDefaults);
  if (type == "qwen2") return llama_from_json(json, qwen2, kQwen2Defaults);
  if (type == "qwen3") return llama_from_json(json, qwen3, kQwen3Defaults);
  if (type == "mixtral") return experts_from_json(json, llama);
  if (type == "qwen3_moe") return experts_from_json(json, qwen3);
  json["model_type"].refuse(R"("gpt2", "llama", "qwen2", "qwen3", "mixtral" or "qwen3_moe")");
}

const char* epsilon_key(Architecture architecture) {
  return architecture == Architecture::gpt2 ? "layer_norm_epsilon" : "rms_norm_eps";
}

}  // namespace

ModelConfig config_from_json(const JsonValue& json) {
  ModelConfig config = shape_from_json(json);
  if (json.has(epsilon_key(config.architecture))) {
    const JsonValue epsilon = json[epsilon_key(config.architecture)];
    if (epsilon.number() < 1e-30 || epsilon.number() > 1) epsilon.refuse("above 0 and at most 1");
    config.norm_epsilon = static_cast<float>(epsilon.number());
  }
  return config;
}

std::string config_json_text(const ModelConfig& config, const ConfigExtras& extras) {
  Json json = config.architecture == Architecture::gpt2 ? gpt2_to_json(config, extras.dropout)
                                                        : llama_to_json(config);
  if (extras.token_ids != nullptr) json.update(*extras.token_ids);
  if (config.experts) add_experts_to_json(config, json);
  json["model_type"] = model_type_of(config);
  json["vocab_size"] = config.vocab;
  // By way of its shortest decimal, so that 1e-5 is not written as 9.999999747378752e-06.
  json[epsilon_key(config.architecture)] = parse_number(fmt::format("{}", config.norm_epsilon));
  json["tie_word_embeddings"] = config.has_tied_head;
  json["torch_dtype"] = torch_name(extras.dtype);
  return json_text(json, true);
}

}  // namespace gptsmith
