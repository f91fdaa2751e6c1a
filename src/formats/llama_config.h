// The keys of config.json that Llama, Qwen2 and Qwen3 have, and GPT-2 has not.
#pragma once

#include "io/json.h"
#include "model/config.h"

namespace gptsmith {

// What transformers takes for a key that is left out. A size of 0 follows from the others.
struct ConfigDefaults {
  int64_t layers = 32;
  int64_t width = 4096;
  int64_t mlp_width = 22016;
  int64_t kv_heads = 32;
  int64_t head_size = 0;
  int64_t context = 32768;
  int64_t vocab = 151936;
  double theta = 10000;
};
constexpr ConfigDefaults kLlamaDefaults{.mlp_width = 11008, .kv_heads = 0, .context = 2048, .vocab = 32000};
constexpr ConfigDefaults kQwen2Defaults;
constexpr ConfigDefaults kQwen3Defaults{.head_size = 128};
constexpr ConfigDefaults kMixtralDefaults{
    .mlp_width = 14336, .kv_heads = 8, .context = 131072, .vocab = 32000, .theta = 1e6};
constexpr ConfigDefaults kQwen3MoeDefaults{.layers = 24, .width = 2048, .kv_heads = 4};

// Reads the forms of transformers 4 and 5.
ModelConfig llama_from_json(const JsonValue& json, Architecture architecture, const ConfigDefaults& usual);
// Writes that of version 4, which both load.
Json llama_to_json(const ModelConfig& config);

// What yarn multiplies the cosines and sines by, unless the config says otherwise.
double usual_yarn_amplitude(double factor);

}  // namespace gptsmith
