// The mixtures of experts that transformers knows: Mixtral is a Llama with experts, and Qwen3-MoE a Qwen3.
#pragma once

#include "io/json.h"
#include "model/config.h"

namespace gptsmith {

constexpr int64_t kUsualActiveExperts = 2;

// Its model_type in config.json.
std::string_view model_type_of(const ModelConfig& config);

// The dense model with that many MLPs in each block. Throws InputError, which says why, if no file could hold
// that.
ModelConfig with_experts(ModelConfig dense, int64_t count, int64_t active);

// The config of a Mixtral or a Qwen3-MoE. Throws InputError, naming the key, for what we lack.
ModelConfig experts_from_json(const JsonValue& json, Architecture architecture);
// Turns the dense model's config into that.
void add_experts_to_json(const ModelConfig& config, Json& json);

}  // namespace gptsmith
