#include "formats/tensor_names.h"

#include <fmt/format.h>

#include <array>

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
    case router:             return {"",            "mlp.gate",                 "ffn_gate_inp"};
    case final_norm:         return {"ln_f",        "norm",                     "output_norm"};
    case head:               return {"lm_head",     "lm_head",                  "output"};
      // clang-format on
  }
  throw Error("no file has a name for such a parameter");
}

RoleNames names_of(LinearModule module) {
  switch (module) {
    using enum LinearModule;
      // clang-format off
    case qkv:           return names_of(ParameterRole::qkv);
    case query:         return {"",         "self_attn.q_proj", "attn_q"};
    case key:           return {"",         "self_attn.k_proj", "attn_k"};
    case value:         return {"",         "self_attn.v_proj", "attn_v"};
    case attention_out: return names_of(ParameterRole::attention_out);
    case gate:          return {"",         "mlp.gate_proj",    "ffn_gate"};
    case up:            return {"mlp.c_fc", "mlp.up_proj",      "ffn_up"};
    case down:          return names_of(ParameterRole::mlp_down);
      // clang-format on
  }
  throw Error("no file has a name for such a module");
}

// The rows of each of a parameter's tensors, or the values if it is a vector.
std::vector<std::pair<RoleNames, int64_t>> slices_of(const ModelConfig& config,
                                                     const ParameterInfo& parameter) {
  const bool is_adapter = parameter.factor != AdapterFactor::none;
  const auto modules =
      is_adapter ? adapted_modules(config, parameter.role) : modules_of(config, parameter.role);
  if (modules.size() <= 1) {
    return {{modules.empty() ? names_of(parameter.role) : names_of(modules[0].module),
             parameter.is_matrix() ? parameter.rows : parameter.columns}};
  }
  std::vector<std::pair<RoleNames, int64_t>> slices;
  slices.reserve(modules.size());
  for (const ModuleOutputs& module : modules)
    slices.emplace_back(names_of(module.module),
                        parameter.factor == AdapterFactor::down ? config.lora.value().rank : module.count);
  return slices;
}

std::string full_name(const ParameterInfo& parameter, std::string_view blocks, std::string_view role) {
  const std::string block = parameter.layer ? fmt::format("{}.{}.", blocks, *parameter.layer) : "";
  constexpr auto kFactors = std::to_array<std::string_view>({"", ".lora_A", ".lora_B"});
  return fmt::format("{}{}{}.{}", block, role, kFactors.at(static_cast<size_t>(parameter.factor)),
                     parameter.is_bias ? "bias" : "weight");
}

// What mlp.NAME is called in a mixture of experts.
std::string name_in_mixture(Architecture architecture, const ParameterInfo& parameter,
                            std::string_view dense) {
  std::string_view name = dense.substr(dense.find('.') + 1);
  const bool is_mixtral = architecture == Architecture::llama;
  for (const auto& [usual, numbered] :
       {std::pair{"gate_proj", "w1"}, {"down_proj", "w2"}, {"up_proj", "w3"}}) {
    if (is_mixtral && name == usual) name = numbered;
  }
  return fmt::format("{}.{}{}", is_mixtral ? "block_sparse_moe" : "mlp",
                     parameter.expert ? fmt::format("experts.{}.", *parameter.expert) : "", name);
}

std::string hugging_face_name(Architecture architecture, const ParameterInfo& parameter,
                              const RoleNames& names) {
  if (parameter.expert || parameter.role == ParameterRole::router)
    return full_name(parameter, "layers", name_in_mixture(architecture, parameter, names.llama));
  return architecture == Architecture::gpt2 ? full_name(parameter, "h", names.gpt2)
                                            : full_name(parameter, "layers", names.llama);
}

}  // namespace

std::vector<StoredPart> stored_parts(const ModelConfig& config, const ParameterInfo& parameter) {
  std::vector<StoredPart> parts;
  for (int64_t first = 0; const auto& [names, length] : slices_of(config, parameter)) {
    parts.push_back(
        {.name = hugging_face_name(config.architecture, parameter, names),
         .gguf_name =
             full_name(parameter, "blk", fmt::format("{}{}", names.gguf, parameter.expert ? "_exps" : "")),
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

std::string_view module_name(Architecture architecture, LinearModule module) {
  return architecture == Architecture::gpt2 ? names_of(module).gpt2 : names_of(module).llama;
}

std::string_view body_prefix(Architecture architecture) {
  return architecture == Architecture::gpt2 ? "transformer." : "model.";
}

}  // namespace gptsmith
