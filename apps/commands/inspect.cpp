#include "commands/commands.h"
#include "core/events.h"
#include "inspect/batch_history.h"
#include "inspect/inspection.h"

namespace gptsmith {
namespace {

void print_batch(const Invocation& invocation, const RecalledBatch& recalled) {
  if (recalled.is_forecast)
    notice("no checkpoint has passed that step, so this assumes that no batch is skipped before it");
  Json rows = Json::array();
  for (const RecalledBatch::Window& window : recalled.windows) {
    const std::string text = recalled.tokenizer->decode(window.tokens);
    if (!invocation.wants_json())
      invocation.print(fmt::format("--- batch {}, row {}{} ---\n{}\n", recalled.batch, rows.size(),
                                   window.source.empty() ? "" : ", from " + window.source, text));
    rows.push_back({{"text", text}, {"ids", window.tokens}, {"targets", window.targets}});
    if (!window.source.empty()) rows.back()["source"] = window.source;
  }
  if (invocation.wants_json()) invocation.print_json({{"batch", recalled.batch}, {"rows", rows}});
}

int run_inspect(Invocation& invocation) {
  std::string path;
  BatchQuery query;
  SettingTable flags;
  flags.text("PATH", path, "A model, checkpoint, run or data folder, or a hub name").required();
  flags.count("step", query.step, "Print the batch of this step of a run, from 1")
      .between(1, 1e9)
      .shown_as("STEP");
  flags.count("batch", query.batch, "Or the batch of this number, as a guard's warning names it")
      .between(0, 1e10);
  flags.exclusive({"step", "batch"});
  flags.text("data", query.data, "With either, where the run's data is if it has moved").shown_as("DATA");
  flags.list("mix", query.mix, "Or where its mixture is").shown_as("DATA=WEIGHT");
  flags.exclusive({"data", "mix"});
  invocation.parse(flags);

  if (query.step || query.batch) {
    query.folder = path;
    print_batch(invocation, recall_batch(query));
    return 0;
  }
  if (query.data || !query.mix.empty())
    throw InputError("{} needs [[step]] or [[batch]]", spell_setting(query.data ? "data" : "mix"));
  const Inspection inspection = inspect(path);
  if (invocation.wants_json()) {
    invocation.print_json(inspection.json);
  } else {
    invocation.print(inspection.text);
  }
  for (const std::string& fault : inspection.faults) notice("error: {}", fault);
  return inspection.faults.empty() ? 0 : 2;
}

}  // namespace

Command inspect_command() {
  return {.name = "inspect",
          .summary = "Describe and verify a model, checkpoint, run or data folder",
          .example = "gptsmith inspect runs/novels --step 1200",
          .run = run_inspect};
}

}  // namespace gptsmith
