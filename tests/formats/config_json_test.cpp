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
    for (const char* type : {"llama", "qwen2", "qwen3"})
      EXPECT_THAT(refusal([&, &members = members] { config_with(type, members); }), testing::HasSubstr(key));
  }
}

}  // namespace
}  // namespace gptsmith::test
