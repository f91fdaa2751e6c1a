#include "formats/llama_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

namespace gptsmith {
namespace {

using Scaling = RotaryConfig::Scaling;
constexpr auto kScalingNames = std::to_array<std::string_view>({"default", "linear", "llama3", "yarn"});

bool flag_of(const JsonValue& json, std::string_view key) { return json.has(key) && json[key].boolean(); }

void refuse_what_we_lack(const JsonValue& json, Architecture architecture) {
  if (json.has("hidden_act") && json["hidden_act"].text() != "silu" && json["hidden_act"].text() != "swish")
    json["hidden_act"].refuse(R"("silu")");
  for (const char* key :
       {"use_sliding_window", "rope_interleaved", "use_mrope", "use_bidirectional_attention"}) {
    if (flag_of(json, key)) json[key].refuse("false");
  }
  if (json.has("is_causal") && !json["is_causal"].boolean()) json["is_causal"].refuse("true");
  // Qwen names a window even where it uses none.
  if (architecture == Architecture::llama && json.has("sliding_window"))
    json["sliding_window"].refuse("null");
  if (json.has("layer_types")) {
    for (const JsonValue& type : json["layer_types"].elements()) {
      if (type.text() != "full_attention") type.refuse(R"("full_attention")");
    }
  }
  if (json.has("attention_dropout") && json["attention_dropout"].number() != 0)
    json["attention_dropout"].refuse("0");
  if (json.has("partial_rotary_factor") && json["partial_rotary_factor"].number() != 1)
    json["partial_rotary_factor"].refuse("1");
  for (const char* key : {"quantization_config", "pruned_heads", "auto_map", "dual_chunk_attention_config",
                          "attention_chunk_size"}) {
    if (json.has(key) && !json[key].raw().empty()) json[key].refuse("absent");
  }
}

// The members of rope_parameters or rope_scaling. It remembers which were asked for, to refuse the others.
class RotaryKeys {
 public:
  explicit RotaryKeys(JsonValue object) : object_(std::move(object)) {}

  std::optional<JsonValue> find(const std::string& key) {
    asked_.insert(key);
    return object_.has(key) ? std::optional(object_[key]) : std::nullopt;
  }

  // Without `usual`, the key must be there.
  double number(const std::string& key, std::optional<double> usual = {}) {
    if (!find(key) && usual) return *usual;
    if (object_[key].number() < 1e-6 || object_[key].number() > 1e12)
      object_[key].refuse("from 1e-6 to 1e12");
    return object_[key].number();
  }

  void refuse_others() const {
    for (const auto& [key, value] : object_.members()) {
      if (!asked_.contains(key) && object_.has(key)) value.refuse("absent");
    }
  }

 private:
  JsonValue object_;
  std::set<std::string> asked_;
};

double theta_of(const JsonValue& value) {
  if (value.number() <= 1 || value.number() > 1e12) value.refuse("above 1 and at most 1e12");
  return value.number();
}

Scaling scaling_of(RotaryKeys& keys) {
  const auto older = keys.find("type");
  const auto newer = keys.find("rope_type");
  if (!newer && !older) return Scaling::none;
  const JsonValue& type = newer ? *newer : *older;
  const auto* found = std::ranges::find(kScalingNames, type.text());
  if (found == kScalingNames.end()) type.refuse(R"("default", "linear", "llama3" or "yarn")");
  return static_cast<Scaling>(found - kScalingNames.begin());
}

void read_yarn(RotaryKeys& keys, int64_t context, RotaryConfig& rotary) {
  rotary.factor =
      keys.number("factor", static_cast<double>(context) / static_cast<double>(rotary.original_context));
  rotary.fast_turns = keys.number("beta_fast", 32);
  rotary.slow_turns = keys.number("beta_slow", 1);
  if (const auto truncate = keys.find("truncate")) rotary.blends_whole_pairs = truncate->boolean();
  const double growth = usual_yarn_amplitude(rotary.factor) - 1;
  const double above = keys.number("mscale", 0);
  const double below = keys.number("mscale_all_dim", 0);
  rotary.amplitude = keys.number(
      "attention_factor", above > 0 && below > 0 ? (1 + above * growth) / (1 + below * growth) : 1 + growth);
}

RotaryConfig rotary_from_json(const JsonValue& json, int64_t context, double usual_theta) {
  RotaryConfig rotary{.theta = usual_theta};
  if (json.has("rope_theta")) rotary.theta = theta_of(json["rope_theta"]);
  const char* name =
      json.has("rope_scaling") && !json["rope_scaling"].raw().empty() ? "rope_scaling" : "rope_parameters";
  if (!json.has(name)) return rotary;
  RotaryKeys keys(json[name]);
  if (const auto theta = keys.find("rope_theta")) rotary.theta = theta_of(*theta);
  if (const auto share = keys.find("partial_rotary_factor"); share && share->number() != 1)
    share->refuse("1");
  rotary.scaling = scaling_of(keys);

  // The config's own key wins, as in transformers.
  constexpr const char* kOriginal = "original_max_position_embeddings";
  const auto inner = keys.find(kOriginal);
  const auto original = json.has(kOriginal) ? json[kOriginal] : inner;
  if (rotary.scaling >= Scaling::llama3)
    rotary.original_context = original ? original->integer(1, kMaxContext) : context;
  if (rotary.scaling == Scaling::yarn) {
    read_yarn(keys, context, rotary);
  } else if (rotary.scaling != Scaling::none) {
    rotary.factor = keys.number("factor");
  }
  if (rotary.scaling == Scaling::llama3) {
    rotary.slow_turns = keys.number("low_freq_factor");
    rotary.fast_turns = keys.number("high_freq_factor");
    if (rotary.fast_turns <= rotary.slow_turns)
      json[name]["high_freq_factor"].refuse("above low_freq_factor");
  }
  keys.refuse_others();
  return rotary;
}

Json scaling_to_json(const RotaryConfig& rotary) {
  if (rotary.scaling == Scaling::none) return nullptr;
  Json json = {{"rope_type", kScalingNames.at(static_cast<size_t>(rotary.scaling))},
               {"factor", rotary.factor}};
  if (rotary.scaling == Scaling::linear) return json;
  const bool is_yarn = rotary.scaling == Scaling::yarn;
  json["original_max_position_embeddings"] = rotary.original_context;
  json[is_yarn ? "beta_slow" : "low_freq_factor"] = rotary.slow_turns;
  json[is_yarn ? "beta_fast" : "high_freq_factor"] = rotary.fast_turns;
  if (!rotary.blends_whole_pairs) json["truncate"] = false;
  if (is_yarn && rotary.amplitude != usual_yarn_amplitude(rotary.factor))
    json["attention_factor"] = rotary.amplitude;
  return json;
}

}  // namespace

double usual_yarn_amplitude(double factor) { return 1 + 0.1 * std::log(std::max(factor, 1.0)); }

ModelConfig llama_from_json(const JsonValue& json, Architecture architecture, const ConfigDefaults& usual) {
  refuse_what_we_lack(json, architecture);
  const bool is_llama = architecture == Architecture::llama;
  const auto read = [&](std::string_view key, int64_t otherwise, int64_t most) {
    return json.has(key) ? json[key].integer(1, most) : otherwise;
  };
  ModelConfig config = ModelConfig{.layers = read("num_hidden_layers", usual.layers, kMaxLayers),
                                   .heads = read("num_attention_heads", 32, kMaxWidth),
                                   .width = read("hidden_size", usual.width, kMaxWidth),
                                   .context = read("max_position_embeddings", usual.context, kMaxContext),
                                   .vocab = read("vocab_size", usual.vocab, kMaxVocab)}
                           .as(architecture);
  config.mlp_width = read("intermediate_size", usual.mlp_width, kMaxMlpWidth);
  // Here null and absent differ.
  const bool has_usual_kv_heads = usual.kv_heads > 0 && !json.raw().contains("num_key_value_heads");
  config.kv_heads =
      read("num_key_value_heads", has_usual_kv_heads ? usual.kv_heads : config.heads, kMaxWidth);
  config.head_size =
      read("head_dim", usual.head_size > 0 ? usual.head_size : config.head_size, kMaxWidth / config.heads);
  if (config.heads % config.kv_heads != 0) {
    throw InputError(R"({}: "num_attention_heads", {}, is not a multiple of "num_key_value_heads", {})",
                     json.source(), config.heads, config.kv_heads);
  }
  if (config.head_size == 0 || config.head_size % 2 != 0)
    throw InputError(R"({}: "head_dim" is {}, and rotary positions need a positive even number)",
                     json.source(), config.head_size);

  config.rotary = rotary_from_json(json, config.context, usual.theta);
  config.has_tied_head = flag_of(json, "tie_word_embeddings");
  if (architecture != Architecture::qwen2)
    config.biases.qkv = config.biases.attention_out = flag_of(json, "attention_bias");
  config.biases.mlp = flag_of(json, "mlp_bias");
  if (config.biases.mlp && !is_llama) json["mlp_bias"].refuse("false in a Qwen");
  return config;
}

Json llama_to_json(const ModelConfig& config) {
  constexpr auto kClasses =
      std::to_array<std::string_view>({"", "LlamaForCausalLM", "Qwen3ForCausalLM", "Qwen2ForCausalLM"});
  Json json = {{"architectures", Json::array({kClasses.at(static_cast<size_t>(config.architecture))})},
               {"num_hidden_layers", config.layers},
               {"num_attention_heads", config.heads},
               {"num_key_value_heads", config.kv_heads},
               {"head_dim", config.head_size},
               {"hidden_size", config.width},
               {"intermediate_size", config.mlp_width},
               {"max_position_embeddings", config.context},
               {"hidden_act", "silu"},
               {"rope_theta", config.rotary.value().theta},
               {"rope_scaling", scaling_to_json(*config.rotary)}};
  if (config.architecture != Architecture::qwen2) json["attention_bias"] = config.biases.qkv;
  if (config.architecture == Architecture::llama) json["mlp_bias"] = config.biases.mlp;
  return json;
}

}  // namespace gptsmith
