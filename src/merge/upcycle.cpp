#include "merge/upcycle.h"

#include "formats/save_model.h"
#include "io/files.h"
#include "text/tokenizer.h"

namespace gptsmith {
namespace {

ModelConfig upcycled_shape(const ModelConfig& dense, const UpcycleSettings& settings) {
  try {
    if (dense.experts) throw InputError("it has {} experts already", dense.experts->count);
    return with_experts(dense, settings.experts, settings.active_experts);
  } catch (const InputError& error) {
    throw InputError("{} cannot be upcycled: {}", settings.model, error.what());
  }
}

// Each expert is a copy of the MLP, and a token's weights add up to 1. So any router gives the dense result.
ValueSource upcycled_values(const ModelFiles& dense, uint64_t seed) {
  return [values = dense.values(), seed](ParameterInfo parameter, int64_t first, std::span<float> out) {
    if (parameter.role == ParameterRole::router) {
      RandomStream(seed, Purpose::weights)
          .fork(parameter.layer.value())
          .fill_normal(first, parameter.deviation, out);
    } else {
      parameter.expert.reset();
      values(parameter, first, out);
    }
  };
}

}  // namespace

void UpcycleSettings::declare(SettingTable& table) {
  table.text("MODEL", model, "A dense Llama or Qwen3: a folder, checkpoint, run or hub name").required();
  table.text("out", out, "The new model's folder").shown_as("DIR").names_output().required();
  table.count("experts", experts, "Copies of each MLP").between(2, kMaxExperts);
  table.count("active-experts", active_experts, "How many of them a token uses").between(1, kMaxExperts);
  table.count("seed", seed, "Decides the routers' initial weights");
}

ModelConfig upcycle_model(const UpcycleSettings& settings) {
  require_vacant(settings.out);
  ModelConfig dense_shape = model_facts(settings.model).config;  // A refusal needs no weights.
  dense_shape.lora.reset();
  dense_shape.is_frozen = false;
  const ModelConfig sparse = upcycled_shape(dense_shape, settings);
  const ModelFiles dense(settings.model);
  dense.require_finite();
  const std::shared_ptr<const Tokenizer> tokenizer = dense.tokenizer();

  StagedFolder folder(settings.out);
  save_model(folder.path(), sparse, upcycled_values(dense, settings.seed),
             {.dtype = dense.dtype(), .tokenizer = tokenizer.get()});
  folder.commit();
  return sparse;
}

}  // namespace gptsmith
