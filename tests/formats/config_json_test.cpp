#include "formats/config_json.h"

#include <gmock/gmock.h>

#include "support/refusal.h"

namespace gptsmith::test {
namespace {

ModelConfig config_with(const std::string& type, const std::string& members) {
  return config_from_json(JsonValue::parse(
      fmt::format(R"({{"model_type":"{}","hidden_size":64,"num_attention_heads":32,{}}})", type, members),
      "config.json"));
}

TEST(ConfigJson, EachTypeHasItsOwnDefaults) {
  const ModelConfig llama = config_with("llama", R"("num_attention_heads":8)");
  EXPECT_EQ(std::tuple(llama.kv_heads, llama.head_size, llama.has_tied_head, llama.biases.qkv),
            std::tuple(8, 8, false, false));
  const ModelConfig qwen2 = config_with("qwen2", R"("sliding_window":4096,"use_sliding_window":false)");
  EXPECT_EQ(qwen2.biases, (Biases{.qkv = true, .attention_out = false, .mlp = false}));
  const ModelConfig qwen3 = config_with("qwen3", R"("num_attention_heads":64)");
  EXPECT_EQ(std::tuple(qwen3.kv_heads, qwen3.head_size, qwen3.has_qk_norm), std::tuple(32, 128, true));
}

TEST(ConfigJson, BothFormsOfRotaryPositionsReadAlikeAndSurviveSaving) {
  for (
      const std::string scaling :
      {R"("rope_type":"default")", R"("type":"linear","factor":2.5)", R"("rope_type":"yarn","factor":4)",
       R"("type":"yarn","factor":4,"mscale":1,"mscale_all_dim":0.5,"truncate":false,"beta_fast":8)",
       R"("rope_type":"llama3","factor":8,"low_freq_factor":1,"high_freq_factor":4,"original_max_position_embeddings":64)"}) {
    const ModelConfig older = config_with("llama", R"("rope_theta":5e5,"rope_scaling":{)" + scaling + "}");
    EXPECT_EQ(older.rotary.value().theta, 5e5);
    EXPECT_EQ(config_with("llama", R"("rope_parameters":{"rope_theta":5e5,)" + scaling + "}"), older)
        << scaling;
    EXPECT_EQ(config_from_json(JsonValue::parse(config_json_text(older, {}), "ours")), older) << scaling;
  }
}

TEST(ConfigJson, MixturesHaveTheirOwnDefaultsAndRefusals) {
  const ModelConfig mixtral = config_with("mixtral", R"("num_hidden_layers":2)");
  EXPECT_EQ(
      std::tuple(mixtral.kv_heads, mixtral.norm_epsilon, mixtral.rotary.value().theta, mixtral.mlp_width),
      std::tuple(8, 1e-5F, 1e6, 14336));
  EXPECT_EQ(mixtral.experts, (ExpertsConfig{8, 2, true}));
  const ModelConfig qwen = config_with("qwen3_moe", R"("intermediate_size":5)");
  EXPECT_EQ(std::tuple(qwen.kv_heads, qwen.head_size, qwen.mlp_width, qwen.experts.value().balance_weight),
            std::tuple(4, 2, 768, 0.001));
  EXPECT_EQ(qwen.experts, (ExpertsConfig{128, 8, false}));
  for (const ModelConfig& config : {mixtral, qwen})
    EXPECT_EQ(config_from_json(JsonValue::parse(config_json_text(config, {}), "config.json")), config);
  for (const auto& [key, value] : {std::pair{"mlp_only_layers", "[0]"},
                                   {"decoder_sparse_step", "2"},
                                   {"router_jitter_noise", "0.1"},
                                   {"num_experts_per_tok", "9"},
                                   {"attention_bias", "true"},
                                   {"sliding_window", "4096"}}) {
    const std::string member = fmt::format(R"("{}":{})", key, value);
    EXPECT_THAT(refusal([&] { config_with("mixtral", member); }), testing::HasSubstr(key));
  }
}

TEST(ConfigJson, WhatWeLackIsRefusedByItsKey) {
  for (const auto& [members, key] : std::vector<std::pair<std::string, std::string>>{
           {R"("hidden_act":"gelu")", "hidden_act"},
           {R"("use_sliding_window":true)", "use_sliding_window"},
           {R"("layer_types":["full_attention","sliding_attention"])", "layer_types[1]"},
           {R"("attention_dropout":0.1)", "attention_dropout"},
           {R"("partial_rotary_factor":0.5)", "partial_rotary_factor"},
           {R"("rope_parameters":{"partial_rotary_factor":0.5})", "partial_rotary_factor"},
           {R"("rope_scaling":{"rope_type":"dynamic","factor":2})", "rope_type"},
           {R"("rope_scaling":{"type":"linear"})", "factor"},
           {R"("rope_scaling":{"mrope_section":[1,2]})", "mrope_section"},
           {R"("rope_theta":0)", "rope_theta"},
           {R"("rope_interleaved":true)", "rope_interleaved"},
           {R"("quantization_config":{"bits":4})", "quantization_config"},
           {R"("auto_map":{"AutoModel":"own.Model"})", "auto_map"},
           {R"("num_key_value_heads":5)", "num_key_value_heads"},
           {R"("head_dim":7)", "head_dim"}}) {
    for (const char* type : {"llama", "qwen2", "qwen3", "mixtral", "qwen3_moe"})
      EXPECT_THAT(refusal([&, &members = members] { config_with(type, members); }), testing::HasSubstr(key));
  }
}

}  // namespace
}  // namespace gptsmith::test
