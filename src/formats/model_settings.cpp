#include "formats/model_settings.h"

#include "core/error.h"
#include "formats/experts_config.h"
#include "formats/sizes.h"

namespace gptsmith {
namespace {

ModelConfig adopt_shape(ModelSettings& settings, ModelConfig from, int64_t vocab) {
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
  if (settings.head && (settings.head == ModelSettings::Head::tied) != from.has_tied_head) {
    throw InputError("the head of {} is {}; leave out [[head]]", *settings.from,
                     from.has_tied_head ? "tied" : "untied");
  }
  if (from.experts) {
    adopt("experts", settings.experts, from.experts->count);
    adopt("active-experts", settings.active_experts, from.experts->active);
    from.experts->balance_weight = fill(settings.balance_weight, from.experts->balance_weight);
  } else if (settings.experts || settings.active_experts) {
    throw InputError("{0} has no experts. `gptsmith upcycle {0}` makes a model that has, to start from",
                     *settings.from);
  }
  // They only repeat what the model says.
  settings.head.reset();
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

void settle_experts(ModelSettings& settings, ModelConfig& model) {
  if (!settings.experts) {
    if (settings.active_experts) throw InputError("[[active-experts]] needs [[experts]]");
    return;
  }
  if (model.architecture == Architecture::gpt2)
    throw InputError("a GPT-2 cannot be saved with experts; add [[arch=qwen3]] or [[arch=llama]]");
  model = with_experts(model, *settings.experts, fill(settings.active_experts, kUsualActiveExperts));
  model.experts->balance_weight = fill(settings.balance_weight, model.experts->balance_weight);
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
  table
      .choice("head", head, {"tied", "untied"},
              "Whether the head is the token embedding; by default it is, unless train picks a qwen3")
      .affects(fixed)
      .since_version(2);
  table.count("experts", experts, "Make each MLP a mixture of this many, each of [[mlp-width]]")
      .between(1, kMaxExperts)
      .affects(fixed)
      .since_version(2);
  table.count("active-experts", active_experts, "How many of them a token uses (default: 2)")
      .between(1, kMaxExperts)
      .affects(fixed)
      .since_version(2);
  table
      .number("balance-weight", balance_weight,
              "Of the loss that evens their load; by default the model's, or 0.01")
      .between(0, 100)
      .affects(mathematics)
      .since_version(2);
  table.idle_if({"balance-weight"}, [this] { return !experts; }, "the model has no experts");
  table.overrides("size", {"layers", "heads", "width", "kv-heads", "mlp-width"});
  table.overrides("from", {"layers", "heads", "width", "kv-heads", "mlp-width", "arch", "head", "experts",
                           "active-experts"});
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
    if (head == Head::untied)
      throw InputError("a GPT-2's head is tied; for [[head=untied]], add [[arch=qwen3]]");
    // What a GPT-2 would have anyway is not stored.
    architecture.reset();
    kv_heads.reset();
    head.reset();
    if (mlp_width == model.mlp_width) mlp_width.reset();
    model.mlp_width = mlp_width.value_or(model.mlp_width);
  } else {
    model.kv_heads = fill(kv_heads, model.kv_heads);
    model.mlp_width = fill(mlp_width, model.mlp_width);
    model.has_tied_head = head != Head::untied;
  }
  settle_experts(*this, model);
  model.check();
  return model;
}

}  // namespace gptsmith
