// Reading models on disk, which are Hugging Face folders. Nothing here holds a second copy of the
// weights.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "formats/tensor_files.h"
#include "formats/tensor_names.h"
#include "hub/model_location.h"
#include "model/weights.h"

namespace gptsmith {

class Tokenizer;

constexpr const char* kWeightsFile = "model.safetensors";

// Fills `out` with one parameter's values, from its element `first` on.
using ValueSource = std::function<void(const ParameterInfo& parameter, int64_t first, std::span<float> out)>;

// Reads config.json alone, so a hub model's weights are not downloaded.
ModelConfig model_config(const std::string& model);

class ModelFiles {
 public:
  // `model` is a MODEL argument. Downloads it if need be, and checks every name, shape and type.
  // Throws InputError for anything that is not a whole model that we can run. Warns if a checkpoint's weights
  // do not match their checksum.
  explicit ModelFiles(const std::string& model);
  // The same for a checkpoint that the caller has verified.
  explicit ModelFiles(ModelLocation location);

  const ModelLocation& location() const { return location_; }
  const ModelConfig& config() const { return config_; }
  DType dtype() const;  // Of the token table.

  // Read on each call. Null if the model has none.
  std::shared_ptr<const Tokenizer> tokenizer() const;
  // Throws InputError if it has none.
  std::shared_ptr<const Tokenizer> require_tokenizer() const;

  // `weights` has this model's shape, or a shorter context, which takes the first positions.
  void load(Backend& backend, const Weights& weights) const;
  // The same into any flat buffer that `table` lays out.
  void load(Backend& backend, const ParameterTable& table, const Tensor& flat) const;

  // Reads every value, and throws InputError for one that is not finite.
  void require_finite() const;

  // Reads from the files on demand, and keeps them open.
  ValueSource values() const;

  const StoredValues& tensor(const ParameterInfo& parameter) const { return tensors_.at(parameter.id); }

 private:
  ModelLocation location_;
  ModelConfig config_;
  std::vector<StoredValues> tensors_;  // By ParameterId.
};

void load_values(Backend& backend, const ValueSource& values, const Weights& weights);

}  // namespace gptsmith
