// Reading models on disk, which are Hugging Face folders. Nothing here holds a second copy of the
// weights.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "formats/adapter_files.h"
#include "model/weights.h"

namespace gptsmith {

class Tokenizer;

constexpr const char* kWeightsFile = "model.safetensors";

// What a plan must know of a model to start from.
struct ModelFacts {
  ModelConfig config;        // For an adapter, with that if it can be trained further.
  DType dtype = DType::f32;  // Of the weights, or for an adapter its base's.
  bool is_adapter = false;
};

// A hub model's weights are not downloaded for this, unless it is an adapter.
ModelFacts model_facts(const std::string& model);

// A PEFT folder reads as its base with the adapters merged in.
class ModelFiles {
 public:
  // `model` is a MODEL argument. Downloads it if need be, and checks every name, shape and type.
  // Throws InputError for anything that is not a whole model that we can run. Warns if a checkpoint's weights
  // do not match their checksum, and refuses an adapter whose base has changed.
  explicit ModelFiles(const std::string& model);
  // The same for a checkpoint that the caller has verified.
  explicit ModelFiles(ModelLocation location);

  const ModelLocation& location() const { return location_; }
  const ModelConfig& config() const { return config_; }
  DType dtype() const;  // One that holds all its matrices exactly.
  ModelFacts facts() const;

  bool is_adapter() const { return adapter_ != nullptr; }
  const ModelFiles& base() const { return base_ ? *base_ : *this; }
  // A checksum of the shape and all the stored weights, or of the base's and the adapters'. It reads them.
  std::string identity() const;
  // What adapters that are trained from here must record. Throws InputError if this one's base has changed.
  BaseModel checked_base() const;

  // Read on each call. Null if the model has none.
  std::shared_ptr<const Tokenizer> tokenizer() const;
  // Throws InputError if it has none.
  std::shared_ptr<const Tokenizer> require_tokenizer() const;

  // `weights` has this model's shape, or a shorter context, which takes the first positions. With LoRA it
  // takes the adapters alone, and this must be an adapter.
  void load(Backend& backend, const Weights& weights) const;
  // The same into any flat buffer that `table` lays out.
  void load(Backend& backend, const ParameterTable& table, const Tensor& flat) const;

  // Reads every value, and throws InputError for one that is not finite.
  void require_finite() const;

  // Reads from the files on demand, and keeps them open.
  ValueSource values() const;

  const StoredValues& tensor(const ParameterInfo& parameter) const { return tensors_.at(key_of(parameter)); }

 private:
  // Unlike an id, it is the same in a table that has adapters.
  using Key = std::tuple<std::optional<int64_t>, ParameterRole, bool, std::optional<int64_t>>;
  static Key key_of(const ParameterInfo& parameter) {
    return {parameter.layer, parameter.role, parameter.is_bias, parameter.expert};
  }

  void open_weights();
  void open_adapter();

  ModelLocation location_;
  ModelConfig config_;
  std::map<Key, StoredValues> tensors_;
  std::shared_ptr<const AdapterFiles> adapter_;
  std::shared_ptr<const ModelFiles> base_;
};

void load_values(Backend& backend, const ValueSource& values, const Weights& weights);

}  // namespace gptsmith
