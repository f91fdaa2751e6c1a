// LoRA adapters as PEFT stores them: adapter_config.json and adapter_model.safetensors.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/tensor_files.h"
#include "formats/tensor_names.h"
#include "hub/model_location.h"

namespace gptsmith {

constexpr const char* kAdapterWeightsFile = "adapter_model.safetensors";

// The model that an adapter was trained on.
struct BaseModel {
  std::string name;      // A MODEL argument.
  std::string identity;  // Of its weights. PEFT's own adapters have none.
};

class AdapterFiles {
 public:
  // Throws InputError, naming the key or the tensor, for anything but plain LoRA.
  explicit AdapterFiles(const ModelLocation& location);

  const BaseModel& base() const { return base_; }
  const LoraConfig& lora() const { return lora_; }  // Without its targets.

  // Makes a base's tensor read as merged, if there is an adapter for it.
  void attach(const StoredPart& part, WeightLayout layout, FileTensor& tensor);
  // Throws InputError if any adapter has found no tensor.
  void require_all_attached() const;

  // With its targets, if every block has the same, so that it can be trained further.
  std::optional<LoraConfig> uniform_lora(const ModelConfig& base) const;
  // A parameter of a model that has that config.
  StoredValues factor(const ModelConfig& config, const ParameterInfo& parameter) const;

 private:
  std::string name_;
  BaseModel base_;
  LoraConfig lora_;
  std::map<std::string, FileTensor> tensors_;  // By the names of StoredPart.
  std::map<std::string, FileTensor> unattached_;
};

// The header that a model with adapters is saved under, and its adapter_config.json.
SafetensorsHeader adapter_header(const ParameterTable& table, const BaseModel& base);
std::string adapter_config_text(const ModelConfig& config, const BaseModel& base);

// Every module that a block of this model has.
std::vector<LinearModule> modules_in(const ModelConfig& config);

}  // namespace gptsmith
