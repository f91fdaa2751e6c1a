// Hugging Face's config.json.
#pragma once

#include <string>

#include "core/dtype.h"
#include "io/json.h"
#include "model/config.h"

namespace gptsmith {

// Missing keys take the defaults of transformers. Throws InputError, naming the key, for another
// architecture and for any option that asks for mathematics that we lack.
ModelConfig config_from_json(const JsonValue& json);

// What config.json says besides the shape.
struct ConfigExtras {
  DType dtype = DType::f32;
  const Json* token_ids = nullptr;  // An object of bos_token_id and its like.
  double dropout = 0;
};

std::string config_json_text(const ModelConfig& config, const ConfigExtras& extras);

}  // namespace gptsmith
