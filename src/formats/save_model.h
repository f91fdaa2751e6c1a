// Writing a model as a Hugging Face folder.
#pragma once

#include "formats/model_files.h"

namespace gptsmith {

struct SaveOptions {
  DType dtype = DType::f32;  // Or bf16 or f16.
  const Tokenizer* tokenizer = nullptr;
  double dropout = 0;  // Recorded in config.json.
  BaseModel base;      // For a model with adapters.
};

inline const char* weights_file_of(const ModelConfig& config) {
  return config.lora ? kAdapterWeightsFile : kWeightsFile;
}

// Writes config.json, model.safetensors and the tokenizer's files into `folder`, which must exist and which
// the caller syncs (see StagedFolder). Equal weights give equal bytes.
void save_model(const Path& folder, const ModelConfig& config, const ValueSource& values,
                const SaveOptions& options = {});
// The same for a flat buffer that `table` lays out, in its own type. A model with adapters makes a PEFT
// folder. Returns the checksum of weights_file_of() it.
std::string save_model(const Path& folder, const ParameterTable& table, const Tensor& flat,
                       const TensorOutlet& outlet, SaveOptions options = {});

}  // namespace gptsmith
