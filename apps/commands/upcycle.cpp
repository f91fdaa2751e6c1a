#include <nlohmann/json.hpp>

#include "commands/commands.h"
#include "merge/upcycle.h"
#include "model/transformer.h"

namespace gptsmith {
namespace {

int run_upcycle(Invocation& invocation) {
  UpcycleSettings settings;
  SettingTable flags;
  settings.declare(flags);
  invocation.parse(flags);
  const ModelConfig model = upcycle_model(settings);
  if (invocation.wants_json()) {
    invocation.print_json({{"path", settings.out},
                           {"architecture", model_type_of(model)},
                           {"experts", settings.experts},
                           {"active_experts", settings.active_experts},
                           {"parameters", parameter_count(model)},
                           {"active_parameters", active_parameter_count(model)}});
  } else {
    invocation.print(
        fmt::format("{}\nsaved as {}, a {}\n", describe_model(model), settings.out, model_type_of(model)));
  }
  return 0;
}

}  // namespace

Command upcycle_command() {
  return {.name = "upcycle",
          .summary = "Turn a dense model into a mixture of experts, to train on",
          .example = "gptsmith upcycle runs/dense --experts 8 --active-experts 2 --out models/sparse",
          .run = run_upcycle};
}

}  // namespace gptsmith
