// What each architecture's parameters are called in files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/parameters.h"

namespace gptsmith {

// A tensor of a model's files. Llama and Qwen store the queries', keys' and values' layers apart, and the
// gate apart from up. Here they are consecutive rows of one parameter, so that one product serves them all.
struct StoredPart {
  std::string name;       // Hugging Face's, without the body's prefix: layers.3.self_attn.k_proj.weight
  std::string gguf_name;  // llama.cpp's: blk.3.attn_k.weight. A block's experts share one.
  int64_t first = 0;      // Its first element in the parameter.
  int64_t count = 0;
  std::vector<int64_t> shape;
};

std::vector<StoredPart> stored_parts(const ModelConfig& config, const ParameterInfo& parameter);

// A name for the whole parameter, which is its part's if it has only one.
std::string stored_name(Architecture architecture, const ParameterInfo& parameter);

// What PEFT calls a module, after the block's own name: self_attn.q_proj, attn.c_attn.
std::string_view module_name(Architecture architecture, LinearModule module);

// In Hugging Face's files this comes before every name but the head's.
std::string_view body_prefix(Architecture architecture);
constexpr std::string_view kHeadName = "lm_head.weight";

}  // namespace gptsmith
