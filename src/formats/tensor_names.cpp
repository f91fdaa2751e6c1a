#include "formats/tensor_names.h"

#include <fmt/format.h>

#include "core/error.h"

namespace gptsmith {
namespace {

struct RoleNames {
  std::string_view gpt2;
  std::string_view llama;  // And Qwen.
  std::string_view gguf;
};

RoleNames names_of(ParameterRole role) {
  switch (role) {
    using enum ParameterRole;
      // clang-format off
    case token_embedding:    return {"wte",         "embed_tokens",             "token_embd"};
    case position_embedding: return {"wpe",         "",                         "position_embd"};
    case attention_norm:     return {"ln_1",        "input_layernorm",          "attn_norm"};
    case qkv:                return {"attn.c_attn", "self_attn.qkv_proj",       "attn_qkv"};
    case query_norm:         return {"",            "self_attn.q_norm",         "attn_q_norm"};
    case key_norm:           return {"",            "self_attn.k_norm",         "attn_k_norm"};
    case attention_out:      return {"attn.c_proj", "self_attn.o_proj",         "attn_output"};
    case mlp_norm:           return {"ln_2",        "post_attention_layernorm", "ffn_norm"};
    case mlp_up:             return {"mlp.c_fc",    "mlp.gate_up_proj",         "ffn_up"};
    case mlp_down:           return {"mlp.c_proj",  "mlp.down_proj",            "ffn_down"};
    case final_norm:         return {"ln_f",        "norm",                     "output_norm"};
    case head:               return {"lm_head",     "lm_head",                  "output"};
      // clang-format on
  }
  throw Error("no file has a name for such a parameter");
}

// Some of a linear layer's outputs.
struct Outputs {
  RoleNames names;
  int64_t count;
};

// Empty for a parameter that is stored whole.
std::vector<Outputs> stored_apart(const ModelConfig& config, ParameterRole role) {
  if (config.architecture == Architecture::gpt2) return {};
  if (role == ParameterRole::qkv) {
    return {{{"", "self_attn.q_proj", "attn_q"}, config.heads * config.head_size},
            {{"", "self_attn.k_proj", "attn_k"}, config.kv_heads * config.head_size},
            {{"", "self_attn.v_proj", "attn_v"}, config.kv_heads * config.head_size}};
  }
  if (role != ParameterRole::mlp_up) return {};
  return {{{"", "mlp.gate_proj", "ffn_gate"}, config.mlp_width},
          {{"", "mlp.up_proj", "ffn_up"}, config.mlp_width}};
}

std::string full_name(const ParameterInfo& parameter, std::string_view blocks, std::string_view role) {
  const std::string block = parameter.layer ? fmt::format("{}.{}.", blocks, *parameter.layer) : "";
  return fmt::format("{}{}.{}", block, role, parameter.is_bias ? "bias" : "weight");
}

std::string hugging_face_name(Architecture architecture, const ParameterInfo& parameter,
                              const RoleNames& names) {
  return architecture == Architecture::gpt2 ? full_name(parameter, "h", names.gpt2)
                                            : full_name(parameter, "layers", names.llama);
}

}  // namespace

std::vector<StoredPart> stored_parts(const ModelConfig& config, const ParameterInfo& parameter) {
  std::vector<Outputs> slices = stored_apart(config, parameter.role);
  if (slices.empty())
    slices.push_back({names_of(parameter.role), parameter.is_matrix() ? parameter.rows : parameter.columns});
  std::vector<StoredPart> parts;
  for (int64_t first = 0; const auto& [names, length] : slices) {
    parts.push_back(
        {.name = hugging_face_name(config.architecture, parameter, names),
         .gguf_name = full_name(parameter, "blk", names.gguf),
         .first = first,
         .count = parameter.is_matrix() ? length * parameter.columns : length,
         .shape = parameter.is_matrix() ? std::vector{length, parameter.columns} : std::vector{length}});
    first += parts.back().count;
  }
  return parts;
}

std::string stored_name(Architecture architecture, const ParameterInfo& parameter) {
  return hugging_face_name(architecture, parameter, names_of(parameter.role));
}

std::string_view body_prefix(Architecture architecture) {
  return architecture == Architecture::gpt2 ? "transformer." : "model.";
}

}  // namespace gptsmith
