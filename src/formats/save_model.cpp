#include "formats/save_model.h"

#include <nlohmann/json.hpp>

#include "formats/config_json.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"

namespace gptsmith {
namespace {

Json token_ids_for(const ModelConfig& config, const Tokenizer* tokenizer) {
  if (tokenizer != nullptr) return model_token_ids(tokenizer->vocabulary());
  const bool is_gpt2 = config.architecture == Architecture::gpt2 && config.vocab >= kGpt2VocabSize;
  const Json end_of_text = is_gpt2 ? Json(kGpt2EndOfText) : Json();
  return {{"bos_token_id", end_of_text}, {"eos_token_id", end_of_text}};
}

SafetensorsHeader model_header(const ParameterTable& table, DType dtype) {
  SafetensorsHeader header = {.metadata = {{"format", "pt"}}};
  for (const ParameterInfo& parameter : table.entries()) {
    const std::string prefix(
        parameter.role == ParameterRole::head ? "" : body_prefix(table.config().architecture));
    for (const StoredPart& part : stored_parts(table.config(), parameter))
      header.tensors.push_back(stored_tensor(prefix + part.name, dtype, part.shape));
  }
  return header;
}

std::string write_model(const Path& folder, const ParameterTable& table, const SaveOptions& options,
                        const std::function<void(const ParameterInfo&, SafetensorsWriter&)>& write_values) {
  const ModelConfig& config = table.config();
  SafetensorsWriter writer(folder / weights_file_of(config), config.lora
                                                                 ? adapter_header(table, options.base)
                                                                 : model_header(table, options.dtype));
  for (const ParameterInfo& parameter : table.entries()) write_values(parameter, writer);

  if (config.lora) {
    File(folder / kAdapterConfigFile, File::Mode::create).write(adapter_config_text(config, options.base));
  } else {
    const Json token_ids = token_ids_for(config, options.tokenizer);
    File(folder / "config.json", File::Mode::create)
        .write(config_json_text(
            config, {.dtype = options.dtype, .token_ids = &token_ids, .dropout = options.dropout}));
  }
  if (options.tokenizer != nullptr) {
    options.tokenizer->save(folder);
    if (const std::string& text = options.tokenizer->vocabulary().sources.generation_config; !text.empty())
      File(folder / kGenerationConfigFile, File::Mode::create).write(text);
  }
  return writer.finish();
}

}  // namespace

void save_model(const Path& folder, const ModelConfig& config, const ValueSource& values,
                const SaveOptions& options) {
  std::vector<float> wide(kChunkValues);
  std::vector<float> stored(kChunkValues);
  write_model(folder, parameter_table(config), options,
              [&](const ParameterInfo& parameter, SafetensorsWriter& writer) {
                for_each_chunk(parameter.count(), [&](int64_t first, int64_t length) {
                  const std::span chunk = std::span(wide).first(length);
                  values(parameter, first, chunk);
                  convert(DType::f32, chunk.data(), options.dtype, stored.data(), length);
                  writer.write(stored.data(), length * size_of(options.dtype));
                });
              });
}

std::string save_model(const Path& folder, const ParameterTable& table, const Tensor& flat,
                       const TensorOutlet& outlet, SaveOptions options) {
  options.dtype = flat.dtype;
  return write_model(folder, table, options, [&](const ParameterInfo& parameter, SafetensorsWriter& writer) {
    outlet(flat.slice(parameter.offset, parameter.count()), writer);
  });
}

}  // namespace gptsmith
