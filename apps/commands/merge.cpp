#include <nlohmann/json.hpp>

#include "commands/commands.h"
#include "merge/merge.h"

namespace gptsmith {
namespace {

int run_merge(Invocation& invocation) {
  MergeSettings settings;
  SettingTable flags;
  settings.declare(flags);
  invocation.parse(flags);
  const std::vector<double> shares = merge_models(settings);
  if (invocation.wants_json()) {
    invocation.print_json({{"path", settings.out}, {"models", settings.models}, {"weights", shares}});
    return 0;
  }
  for (size_t i = 0; i < shares.size(); ++i)
    invocation.print(fmt::format("{:.4f}  {}\n", shares[i], settings.models[i]));
  invocation.print(fmt::format("saved as {}\n", settings.out));
  return 0;
}

}  // namespace

Command merge_command() {
  return {.name = "merge",
          .summary = "Average the weights of models",
          .example = "gptsmith merge runs/a runs/b --weights 1,3 --out models/blend",
          .run = run_merge};
}

}  // namespace gptsmith
