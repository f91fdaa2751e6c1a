#include "formats/export.h"

#include <array>
#include <cmath>

#include "core/error.h"
#include "formats/gguf_export.h"
#include "formats/save_model.h"
#include "io/files.h"
#include "text/tokenizer.h"

namespace gptsmith {
namespace {

// Other tools would load such weights without a word, and then write nonsense.
ValueSource finite_values(const ModelFiles& files, const ExportSettings& settings) {
  const bool has_f16_range = settings.type == ExportSettings::Type::f16;
  return [values = files.values(), &settings, has_f16_range, architecture = files.config().architecture](
             const ParameterInfo& parameter, int64_t first, std::span<float> out) {
    values(parameter, first, out);
    for (const float value : out) {
      if (!std::isfinite(value)) {
        throw InputError("{}: {} holds {}; export an earlier checkpoint", settings.model,
                         stored_name(architecture, parameter), value);
      }
      if (has_f16_range && std::abs(value) > 65504) {
        throw InputError("{}: {} holds {}, which f16 cannot; use [[dtype=bf16]]", settings.model,
                         stored_name(architecture, parameter), value);
      }
    }
  };
}

// Both return the size of the weights' file.
int64_t export_folder(const ExportSettings& settings) {
  if (settings.type == ExportSettings::Type::q8_0) throw InputError("[[dtype=q8_0]] needs [[format=gguf]]");
  require_vacant(settings.out);
  const ModelFiles files(settings.model);
  const auto tokenizer = files.tokenizer();
  if (!tokenizer) warn("{} has no tokenizer, so the export has none", settings.model);
  constexpr std::array kTypes = {DType::f32, DType::bf16, DType::f16};

  StagedFolder folder(settings.out);
  save_model(folder.path(), files.config(), finite_values(files, settings),
             {.dtype = kTypes.at(static_cast<size_t>(settings.type)), .tokenizer = tokenizer.get()});
  folder.commit();
  return File(Path(settings.out) / "model.safetensors").size();
}

int64_t export_gguf(const ExportSettings& settings) {
  const Path target = settings.out;
  require_new_file(target);
  const ModelFiles files(settings.model);
  const auto tokenizer = files.require_tokenizer();
  constexpr std::array kTypes = {GgufType::f32, GgufType::bf16, GgufType::f16, GgufType::q8_0};

  StagedFile staged(target);
  write_gguf(staged.file(), {.name = target.stem(),
                             .config = files.config(),
                             .values = finite_values(files, settings),
                             .tokenizer = *tokenizer,
                             .matrix_type = kTypes.at(static_cast<size_t>(settings.type))});
  staged.commit();
  return File(target).size();
}

}  // namespace

void ExportSettings::declare(SettingTable& table) {
  table.text("MODEL", model, "A model folder, checkpoint, run folder or hub name").required();
  table.text("out", out, "The new folder, or the new GGUF file").shown_as("PATH").names_output().required();
  table.choice("format", format, {"auto", "hf", "gguf"},
               "hf is for transformers and gguf for llama.cpp; auto is gguf if [[out]] ends in .gguf");
  table.choice("dtype", type, {"f32", "bf16", "f16", "q8_0"}, "The weights' type; q8_0 is for GGUF");
}

int64_t export_model(const ExportSettings& settings) {
  return settings.is_gguf() ? export_gguf(settings) : export_folder(settings);
}

}  // namespace gptsmith
