// The one way from a model's files to a model that can score and decode.
#pragma once

#include <memory>
#include <optional>

#include "formats/read_only_weights.h"
#include "infer/chat.h"
#include "infer/generate.h"
#include "runtime/device_settings.h"

namespace gptsmith {

struct Generation {
  std::vector<Sample> samples;
  int64_t prompt_tokens = 0;
  double seconds = 0;  // Without setting memory aside.
};

class LoadedModel {
 public:
  // Several models may share a back end, and then the working memory of one of them.
  LoadedModel(ModelFiles files, std::shared_ptr<Backend> backend);
  // For decoding. `name` is a folder, a checkpoint, a run or a hub name, and must have a tokenizer.
  static std::unique_ptr<LoadedModel> open(const std::string& name, const DeviceSettings& device,
                                           WeightType type);

  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;

  const ModelFiles& files() const { return files_; }
  const ParameterTable& table() const { return transformer_.parameters(); }
  // Absent unless the host can read it where it lies.
  ConstTensor weight_on_host(const ParameterInfo& parameter) const {
    return backend_->traits().host_memory ? weights_.views()[parameter.id] : ConstTensor{};
  }
  // Throws InputError if the model has none.
  const Tokenizer& tokenizer();

  Model on(Backend& backend, Arena& arena) const {
    return {transformer_, {backend, arena, weights_.views()}};
  }
  // Rehearses `work`.
  Footprint footprint(const ModelWork& work) const;
  // The model with that much working memory. It replaces that of earlier calls, whose results must be gone.
  Model with_memory(const Footprint& footprint);

  // The same for `work`, but in fp32 where open() was left to choose a CPU's precision.
  Model exact_for(const ModelWork& work);

  // The request's own prompt is replaced.
  Generation generate(std::string_view prompt, GenerationRequest request, const TextListener& listener = {});
  // It holds the working memory for as long as it lives.
  Chat chat(ChatSettings settings);

 private:
  ModelFiles files_;
  std::shared_ptr<Backend> backend_;
  std::function<std::unique_ptr<Backend>()> open_exact_;
  std::unique_ptr<Backend> exact_;  // It reads the same weights.
  Transformer transformer_;
  ReadOnlyWeights weights_;
  std::shared_ptr<const Tokenizer> tokenizer_;
  std::optional<WorkingMemory> memory_;
};

}  // namespace gptsmith
