#include "formats/model_settings.h"

#include "core/error.h"
#include "formats/sizes.h"

namespace gptsmith {
namespace {

ModelConfig adopt_shape(ModelSettings& settings, const ModelConfig& from, int64_t vocab) {
  const auto adopt = [&](std::string_view name, std::optional<int64_t>& setting, int64_t value) {
    if (fill(setting, value) != value) {
      throw InputError("{} is {}, but {} has {}; leave it out", spell_setting(name), *setting, *settings.from,
                       value)
          .about(name);
    }
  };
  adopt("layers", settings.layers, from.layers);
  adopt("heads", settings.heads, from.heads);
  adopt("width", settings.width, from.width);
  if (settings.kv_heads) adopt("kv-heads", settings.kv_heads, from.kv_heads);
  if (settings.mlp_width) adopt("mlp-width", settings.mlp_width, from.mlp_width);
  if (settings.architecture.value_or(from.architecture) != from.architecture) {
    throw InputError("[[arch]] is {}, but {} is a {}; leave it out", name_of(*settings.architecture),
                     *settings.from, name_of(from.architecture));
  }
  // They only repeat what the model says.
  settings.architecture.reset();
  settings.kv_heads.reset();
  settings.mlp_width.reset();
  if (fill(settings.context, from.usual_context()) > from.context) {
    throw InputError("[[context]] is {}, but {} has only {} positions", *settings.context, *settings.from,
                     from.context);
  }
  if (vocab > from.vocab) {
    throw InputError("the data has a vocabulary of {}, but {} has only {}; prepare it with [[tokenizer={}]]",
                     vocab, *settings.from, from.vocab, *settings.from);
  }
  return from;
}

}  // namespace

void ModelSettings::declare(SettingTable& table) {
  using enum Effect;
  table.section("Model");
  table.text("size", size, "One of OpenAI's shapes").shown_as(std::string(kSizeNames)).affects(fixed);
  table.text("from", from, "Start from these weights: a folder, a run or a hub name")
      .shown_as("MODEL")
      .affects(fixed)
      .per_rank();
  table.exclusive({"size", "from"});
  table
      .choice("arch", architecture, {"gpt2", "llama", "qwen3"},
              "The architecture of a new model (default: gpt2)")
      .affects(fixed)
      .since_version(2);
  table.count("layers", layers, "Transformer blocks").between(1, kMaxLayers).affects(fixed);
  table.count("heads", heads, "Attention heads; they must divide the width")
      .between(1, kMaxWidth)
      .affects(fixed);
  table.count("width", width, "The hidden size: channels of the residual")
      .between(1, kMaxWidth)
      .affects(fixed);
  table.count("kv-heads", kv_heads, "Key-value heads, which the others share evenly; by default, as many")
      .between(1, kMaxWidth)
      .affects(fixed)
      .since_version(2);
  table
      .count("mlp-width", mlp_width,
             "The MLP's hidden size; by default 4 times the width, or 8/3 if it is gated")
      .between(1, kMaxMlpWidth)
      .affects(fixed)
      .since_version(2);
  table.overrides("size", {"layers", "heads", "width", "kv-heads", "mlp-width"});
  table.overrides("from", {"layers", "heads", "width", "kv-heads", "mlp-width", "arch"});
  table.count("context", context, "Tokens in a sequence; with [[from]], at most the model's")
      .between(1, kMaxContext)
      .affects(mathematics);
}

ModelConfig ModelSettings::settle(const std::optional<ModelConfig>& pretrained, int64_t vocab) {
  if (pretrained) return adopt_shape(*this, *pretrained, vocab);
  ModelConfig model = size ? named_size(*size) : default_size();
  // Heads of 64 channels, as in every size of GPT-2, tie the width and the heads to each other.
  model.width = fill(width, heads && !size ? 64 * *heads : model.width);
  model.heads = fill(heads, model.width % 64 == 0 ? model.width / 64 : 1);
  model.layers = fill(layers, model.layers);
  model.context = fill(context, model.context);
  model.vocab = vocab;
  model.as(Architecture::gpt2).check();  // In a new model of any kind, the heads divide the width.

  model = model.as(architecture.value_or(Architecture::gpt2));
  if (model.architecture == Architecture::gpt2) {
    if (kv_heads.value_or(model.heads) != model.heads)
      throw InputError(
          "in a GPT-2 each head has its own keys and values; for [[kv-heads]], add [[arch=llama]]");
    // What a GPT-2 would have anyway is not stored.
    architecture.reset();
    kv_heads.reset();
    if (mlp_width == model.mlp_width) mlp_width.reset();
    model.mlp_width = mlp_width.value_or(model.mlp_width);
  } else {
    model.kv_heads = fill(kv_heads, model.kv_heads);
    model.mlp_width = fill(mlp_width, model.mlp_width);
  }
  model.check();
  return model;
}

}  // namespace gptsmith
