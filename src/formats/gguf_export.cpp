#include "formats/gguf_export.h"

#include <algorithm>
#include <array>
#include <map>

#include "core/error.h"
#include "formats/experts_config.h"
#include "formats/llama_config.h"

namespace gptsmith {
namespace {

using Scaling = RotaryConfig::Scaling;

void check_fits_gguf(const GgufExport& model) {
  if (model.tokenizer.vocabulary().kind != Vocabulary::Kind::byte_pairs) {
    throw InputError(
        "GGUF cannot hold this model's character tokenizer; use [[format=hf]], or train on data prepared "
        "with [[tokenizer=bytes]] or bpe:N");
  }
  const ModelConfig& config = model.config;
  for (const int64_t width : {config.width, config.mlp_width, config.heads * config.head_size}) {
    if (model.matrix_type == GgufType::q8_0 && width % kGgufQuantizedBlock != 0) {
      throw InputError(
          "q8_0 needs a width that is a multiple of {}, and one of this model's is {}; use [[dtype=f16]]",
          kGgufQuantizedBlock, width);
    }
  }
  const auto refuse_if = [&](bool condition, std::string_view feature) {
    if (condition)
      throw InputError("llama.cpp cannot run a {} with {}; use [[format=hf]]", model_type_of(config),
                       feature);
  };
  refuse_if(config.architecture == Architecture::qwen2 && config.heads * config.head_size != config.width,
            "a head_dim of its own");
  refuse_if(config.architecture == Architecture::qwen3 && config.biases.qkv, "attention_bias");
  refuse_if(config.experts && !config.experts->renormalizes, "norm_topk_prob false");
  if (!config.rotary) return;
  const RotaryConfig& rotary = *config.rotary;
  refuse_if(rotary.scaling == Scaling::llama3 && config.architecture != Architecture::llama,
            "the llama3 rope_scaling");
  refuse_if(rotary.scaling == Scaling::yarn &&
                (rotary.fast_turns != 32 || rotary.slow_turns != 1 || !rotary.blends_whole_pairs ||
                 rotary.amplitude != usual_yarn_amplitude(rotary.factor)),
            "a yarn rope_scaling that has more than a factor and a context");
}

// llama.cpp does not read a tokenizer's rules. It has a name for each set that it knows.
std::string_view gguf_splitter(const Vocabulary& vocabulary) {
  using enum SplitStep::Kind;
  const auto pattern_with = [](std::string_view numbers) {
    return std::vector<SplitStep>{
        {pattern,
         fmt::format(
             R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
             numbers)}};
  };
  if (vocabulary.prefers_whole_pieces) {
    if (vocabulary.splits == pattern_with(R"(\p{N}{1,3})")) return "llama-bpe";
  } else {
    if (vocabulary.splits == std::vector<SplitStep>{{gpt2}}) return "gpt-2";
    if (vocabulary.splits == std::vector<SplitStep>{{digits}, {gpt2}}) return "smollm";
    if (vocabulary.splits == pattern_with(R"(\p{N})")) return "qwen2";
  }
  throw InputError(
      "this model's pre_tokenizer is not GPT-2's, SmolLM2's, Qwen's or Llama 3's, so llama.cpp would split "
      "text otherwise; use [[format=hf]]");
}

// llama.cpp numbers the types of whole files apart from those of tensors.
int64_t gguf_file_type(GgufType type) {
  if (type == GgufType::q8_0) return 7;
  return type == GgufType::bf16 ? 32 : static_cast<int64_t>(type);
}

void add_gguf_shape(GgufWriter& writer, const GgufExport& model) {
  const ModelConfig& config = model.config;
  const bool is_qwen_mixture = config.experts && config.architecture == Architecture::qwen3;
  const std::string_view architecture = is_qwen_mixture ? "qwen3moe" : name_of(config.architecture);
  const auto key = [&](std::string_view name) { return fmt::format("{}.{}", architecture, name); };
  writer.add_text("general.architecture", architecture);
  writer.add_text("general.name", model.name);
  writer.add_count("general.file_type", gguf_file_type(model.matrix_type));
  writer.add_count("general.quantization_version", 2);
  writer.add_count(key("block_count"), config.layers);
  writer.add_count(key("context_length"), config.context);
  writer.add_count(key("embedding_length"), config.width);
  writer.add_count(key("feed_forward_length"), config.mlp_width);
  if (config.experts) {
    writer.add_count(key("expert_count"), config.experts->count);
    writer.add_count(key("expert_used_count"), config.experts->active);
    if (is_qwen_mixture) writer.add_count(key("expert_feed_forward_length"), config.mlp_width);
  }
  writer.add_count(key("attention.head_count"), config.heads);
  writer.add_number(
      key(config.norm == NormKind::rms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon"),
      config.norm_epsilon);
  if (!config.rotary) return;
  const RotaryConfig& rotary = *config.rotary;
  writer.add_count(key("attention.head_count_kv"), config.kv_heads);
  for (const char* name : {"attention.key_length", "attention.value_length", "rope.dimension_count"})
    writer.add_count(key(name), config.head_size);
  writer.add_number(key("rope.freq_base"), static_cast<float>(rotary.theta));
  if (rotary.scaling == Scaling::llama3) {
    writer.add_tensor({"rope_freqs.weight", {config.head_size / 2}, GgufType::f32, [&](std::span<float> out) {
                         std::ranges::copy(rotary.slowdowns(config.head_size), out.begin());
                       }});
  } else if (rotary.scaling != Scaling::none) {
    writer.add_text(key("rope.scaling.type"), rotary.scaling == Scaling::yarn ? "yarn" : "linear");
    writer.add_number(key("rope.scaling.factor"), static_cast<float>(rotary.factor));
    if (rotary.scaling == Scaling::yarn)
      writer.add_count(key("rope.scaling.original_context_length"), rotary.original_context);
  }
}

void add_gguf_tokenizer(GgufWriter& writer, const Vocabulary& vocabulary, int64_t model_vocab) {
  constexpr int32_t kNormal = 1;
  constexpr int32_t kControl = 3;
  constexpr int32_t kUserDefined = 4;
  constexpr int32_t kUnused = 5;
  std::vector<std::string> spellings;
  std::vector<int32_t> types;
  for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
    spellings.push_back(vocabulary.spelling(token));
    types.push_back(vocabulary.is_special(token) ? kControl : kNormal);
  }
  for (const AddedToken& added : vocabulary.added) types[added.id] = kUserDefined;
  while (std::ssize(spellings) < model_vocab) {
    spellings.push_back(fmt::format("[PAD{}]", spellings.size()));
    types.push_back(kUnused);
  }
  std::vector<std::string> merges;
  for (const Merge& merge : vocabulary.merges)
    merges.push_back(spellings[merge.left] + ' ' + spellings[merge.right]);

  writer.add_text("tokenizer.ggml.model", "gpt2");
  writer.add_text("tokenizer.ggml.pre", gguf_splitter(vocabulary));
  writer.add_texts("tokenizer.ggml.tokens", spellings);
  writer.add_integers("tokenizer.ggml.token_type", types);
  writer.add_texts("tokenizer.ggml.merges", merges);
  writer.add_flag("tokenizer.ggml.add_bos_token", vocabulary.start_of_text.has_value());
  const auto add_id = [&](std::string_view key, std::initializer_list<std::optional<Token>> choices) {
    const auto* found = std::ranges::find_if(choices, [](const auto& choice) { return choice.has_value(); });
    if (found != choices.end()) writer.add_count(key, **found);
  };
  add_id("tokenizer.ggml.bos_token_id",
         {vocabulary.start_of_text, vocabulary.named.bos, vocabulary.end_of_text});
  add_id("tokenizer.ggml.eos_token_id", {vocabulary.end_of_sequence()});
  add_id("tokenizer.ggml.padding_token_id", {vocabulary.named.pad});
  if (!vocabulary.chat_template.empty()) writer.add_text("tokenizer.chat_template", vocabulary.chat_template);
}

// Reads row `row` of a part's values, where a bias has rows of one.
struct PartRows {
  const GgufExport& model;
  const ParameterInfo& parameter;
  int64_t first;
  int64_t length = parameter.is_matrix() ? parameter.columns : 1;

  void read(int64_t row, float* out) const {
    model.values(parameter, first + row * length, {out, static_cast<size_t>(length)});
  }
};

// GPT-2's linear layers are [in, out], and GGUF's [out, in].
void read_transposed(const PartRows& rows, std::span<float> out) {
  const int64_t count = rows.parameter.rows;
  std::vector<float> row(rows.length);
  for (int64_t i = 0; i < count; ++i) {
    rows.read(i, row.data());
    for (int64_t j = 0; j < rows.length; ++j) out[j * count + i] = row[j];
  }
}

// llama.cpp's Llama rotates neighbouring channels of a head, where transformers pairs its two halves.
void read_interleaved(const PartRows& rows, int64_t head_size, std::span<float> out) {
  for (int64_t row = 0; row < std::ssize(out) / rows.length; ++row) {
    const int64_t channel = row % head_size;
    rows.read(row - channel + channel % 2 * (head_size / 2) + channel / 2, &out[row * rows.length]);
  }
}

GgufTensor gguf_tensor(const GgufExport& model, const ParameterInfo& parameter, const StoredPart& part) {
  const ModelConfig& config = model.config;
  const PartRows rows{model, parameter, part.first};
  const bool is_narrow = parameter.is_matrix() && parameter.role != ParameterRole::position_embedding &&
                         parameter.role != ParameterRole::router;
  GgufTensor tensor{part.gguf_name,
                    {part.shape.rbegin(), part.shape.rend()},
                    is_narrow ? model.matrix_type : GgufType::f32,
                    [rows](std::span<float> out) { rows.model.values(rows.parameter, rows.first, out); }};
  const bool is_rotated = parameter.role == ParameterRole::qkv && part.first + part.count < parameter.count();
  if (parameter.kind == ParameterKind::linear_weight && config.layout == WeightLayout::in_out) {
    tensor.shape = part.shape;
    tensor.fill = [rows](std::span<float> out) { read_transposed(rows, out); };
  } else if (is_rotated && config.architecture == Architecture::llama) {
    tensor.fill = [rows, &config](std::span<float> out) { read_interleaved(rows, config.head_size, out); };
  }
  return tensor;
}

// A block's experts are one tensor for each of their layers.
GgufTensor stacked(const std::vector<GgufTensor>& experts) {
  GgufTensor tensor = experts.front();
  tensor.shape.push_back(std::ssize(experts));
  tensor.fill = [experts](std::span<float> out) {
    const size_t each = out.size() / experts.size();
    for (size_t i = 0; i < experts.size(); ++i) experts[i].fill(out.subspan(i * each, each));
  };
  return tensor;
}

}  // namespace

void write_gguf(File& file, const GgufExport& model) {
  check_fits_gguf(model);
  GgufWriter writer;
  add_gguf_shape(writer, model);
  add_gguf_tokenizer(writer, model.tokenizer.vocabulary(), model.config.vocab);
  const ParameterTable table = parameter_table(model.config);
  std::map<std::string, std::vector<GgufTensor>> of_experts;
  for (const ParameterInfo& parameter : table.entries()) {
    for (const StoredPart& part : stored_parts(model.config, parameter)) {
      if (parameter.expert) {
        of_experts[part.gguf_name].push_back(gguf_tensor(model, parameter, part));
      } else {
        writer.add_tensor(gguf_tensor(model, parameter, part));
      }
    }
  }
  for (const auto& [name, experts] : of_experts) writer.add_tensor(stacked(experts));
  if (model.config.architecture == Architecture::gpt2) {
    // For it, older versions of llama.cpp do not fall back on the token table for the head.
    const ParameterInfo& tokens = table.entries().front();
    GgufTensor head = gguf_tensor(model, tokens, stored_parts(model.config, tokens).front());
    head.name = "output.weight";
    writer.add_tensor(std::move(head));
  }
  writer.write(file);
}

}  // namespace gptsmith
