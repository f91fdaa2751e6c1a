// The keys of config.json that Llama, Qwen2 and Qwen3 have, and GPT-2 has not.
#pragma once

#include "io/json.h"
#include "model/config.h"

namespace gptsmith {

// Reads the forms of transformers 4 and 5.
ModelConfig llama_from_json(const JsonValue& json, Architecture architecture);
// Writes that of version 4, which both load.
Json llama_to_json(const ModelConfig& config);

// What yarn multiplies the cosines and sines by, unless the config says otherwise.
double usual_yarn_amplitude(double factor);

}  // namespace gptsmith
