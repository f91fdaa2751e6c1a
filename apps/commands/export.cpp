#include <nlohmann/json.hpp>

#include "commands/commands.h"
#include "core/units.h"
#include "formats/export.h"

namespace gptsmith {
namespace {

int run_export(Invocation& invocation) {
  ExportSettings settings;
  SettingTable flags;
  settings.declare(flags);
  invocation.parse(flags);

  const int64_t bytes = export_model(settings);
  const std::string dtype = flags.at("dtype").values().front();
  if (invocation.wants_json()) {
    invocation.print_json({{"path", settings.out},
                           {"format", settings.is_gguf() ? "gguf" : "hf"},
                           {"dtype", dtype},
                           {"bytes", bytes}});
  } else {
    invocation.print(fmt::format("Wrote {} ({}, {})\n", settings.out, dtype, format_bytes(bytes)));
  }
  return 0;
}

}  // namespace

Command export_command() {
  return {.name = "export",
          .summary = "Write a model's weights for transformers or llama.cpp",
          .example = "gptsmith export runs/mine --out mine.gguf --format gguf --dtype q8_0",
          .run = run_export};
}

}  // namespace gptsmith
