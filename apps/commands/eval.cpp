#include <nlohmann/json.hpp>

#include "commands/commands.h"
#include "core/units.h"
#include "eval/evaluation.h"

namespace gptsmith {
namespace {

Json report_json(const TaskSettings& settings, const Evaluation& evaluation) {
  const Report& report = evaluation.report;
  Json result = {{"task", settings.task},
                 {"procedure", evaluation.procedure},
                 {report.unit, report.count},
                 {"precision", name_of(evaluation.precision)},
                 {"seconds", evaluation.seconds}};
  if (const std::string variant = settings.checked_variant(); !variant.empty()) result["variant"] = variant;
  for (const Figure& figure : report.figures) {
    result[figure.name] = figure.value;
    result[figure.name + "_interval"] =
        figure.interval ? Json{figure.interval->low, figure.interval->high} : Json();
    if (figure.name.starts_with("acc"))
      result[figure.name + "_stderr"] = figure.standard_error ? Json(*figure.standard_error) : Json();
  }
  return result;
}

std::string report_text(const TaskSettings& settings, const Evaluation& evaluation) {
  const Report& report = evaluation.report;
  const std::string variant = settings.checked_variant();
  std::string text =
      fmt::format("{}{}: {}\n  {:<15}{}\n", settings.task, variant.empty() ? "" : " (" + variant + ")",
                  evaluation.procedure, report.unit, format_count(report.count));
  for (const Figure& figure : report.figures) {
    text += fmt::format("  {:<15}{:.4f}", figure.name, figure.value);
    if (figure.standard_error) text += fmt::format("  standard error {:.4f}", *figure.standard_error);
    if (figure.interval)
      text += fmt::format("  (95%: {:.4f} to {:.4f})", figure.interval->low, figure.interval->high);
    text += '\n';
  }
  return text;
}

int run_eval(Invocation& invocation) {
  EvalSettings settings;
  SettingTable flags;
  settings.declare(flags);
  invocation.parse(flags);
  settings.task.given = flags.given();
  const Evaluation evaluation = evaluate(settings);
  if (invocation.wants_json()) {
    invocation.print_json(report_json(settings.task, evaluation));
  } else {
    invocation.print(report_text(settings.task, evaluation));
  }
  return 0;
}

}  // namespace

Command eval_command() {
  return {.name = "eval",
          .summary = "Measure loss, perplexity, HellaSwag, LAMBADA or your own questions",
          .example = "gptsmith eval openai-community/gpt2 --task perplexity --data book.txt",
          .run = run_eval};
}

}  // namespace gptsmith
