#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "commands/commands.h"
#include "commands/summary.h"
#include "core/units.h"
#include "run/run_plan.h"

namespace gptsmith {
namespace {

struct MemoryPart {
  std::string_view name;
  std::string_view key;
  int64_t bytes;
};

std::array<MemoryPart, 5> parts_of(const MemoryPlan& plan) {
  return {{{"weights", "weights_bytes", plan.weights_bytes},
           {"gradients", "gradient_bytes", plan.gradient_bytes},
           {"optimizer state", "optimizer_bytes", plan.optimizer_bytes},
           {"activations", "activation_bytes", plan.activation_bytes},
           {"workspace", "workspace_bytes", plan.workspace_bytes}}};
}

MemoryPart largest_part(const MemoryPlan& plan) {
  const auto parts = parts_of(plan);
  return *std::max_element(parts.begin(), parts.end(),
                           [](const auto& a, const auto& b) { return a.bytes < b.bytes; });
}

std::string parts_table(const MemoryPlan& plan) {
  constexpr double kBarWidth = 40;
  const MemoryPart largest = largest_part(plan);
  std::string text;
  for (const MemoryPart& part : parts_of(plan)) {
    const auto bytes = static_cast<double>(part.bytes);
    const std::string bar(std::lround(kBarWidth * bytes / static_cast<double>(largest.bytes)), '#');
    text += fmt::format("  {:<17}{:>10}{:>5.0f}%{}\n", part.name, format_bytes(part.bytes),
                        100 * bytes / static_cast<double>(plan.total_bytes()), bar.empty() ? "" : "  " + bar);
  }
  return text +
         fmt::format("  {:<17}{:>10}\n\nThe largest part: {}. Beyond the plan, the process needs up to {}.\n",
                     "total", format_bytes(plan.total_bytes()), largest.name,
                     format_bytes(plan.overhead_bytes));
}

std::string levels_table(const PlanReport& report) {
  const bool has_budget = report.largest_micro_batch.has_value();
  std::string text = fmt::format("  {:<11}{:>12}{:>12}{:>12}{}\n", "recompute", "activations", "total",
                                 "extra work", has_budget ? "  largest micro-batch" : "");
  for (const LevelReport& level : report.levels) {
    const int64_t largest_batch = level.largest_micro_batch.value_or(0);
    const std::string largest =
        fmt::format("{:>21}", largest_batch > 0 ? std::to_string(largest_batch) : "none fits");
    text += fmt::format("  {:<11}{:>12}{:>12}{:>11.1f}%{}\n", level.name,
                        format_bytes(level.plan.activation_bytes), format_bytes(level.plan.total_bytes()),
                        100 * level.extra_work, has_budget ? largest : "");
  }
  return text;
}

std::string plan_text(const Preview& preview) {
  const RunPlan& plan = preview.plan;
  const PlanReport report = plan.report();
  const StepConfig& shape = plan.config.step;
  const int ranks = plan.machine.ranks;
  const std::optional<Budget>& budget = plan.machine.budget;
  const std::string update = preview.knows_length
                                 ? fmt::format("{} steps of {}", format_count(plan.config.schedule.steps),
                                               describe_update(shape, plan.config.schedule))
                                 : optimizer_name(shape);
  std::string sources;
  for (const std::string& line : preview.sources) sources += fmt::format("data    {}\n", line);
  const std::string tasks = plan.tasks.empty() ? ""
                                               : fmt::format("The evaluation tasks take {} of that.\n",
                                                             format_bytes(bytes_of(plan.tasks)));
  std::string text = fmt::format("model   {}\n{}batch   {}\nupdate  {}\nlayout  {}\n\n{}{}\n{}\n",
                                 describe_model(shape.model), sources, describe_batch(shape, ranks), update,
                                 describe_layout(plan.memory.layout), ranks > 1 ? "For each rank:\n" : "",
                                 parts_table(plan.memory) + tasks, levels_table(report));
  text += fmt::format("Storing every activation, even in 16 bits, would take {} (Korthikanti et al. 2022).\n",
                      format_bytes(std::llround(std::min(report.store_everything_bytes, 9e18))));
  if (!budget) return text + compose("Give [[memory-budget]] to see what fits.\n");
  if (!plan.shortage.empty()) return text + "\nAs it stands, " + plan.shortage + "\n";
  return text + fmt::format("It fits in {}.\n", format_bytes(budget->bytes * budget->sharers));
}

Json plan_json(const RunPlan& run) {
  const PlanReport report = run.report();
  const StepConfig& shape = run.config.step;
  const std::optional<Budget>& budget = run.machine.budget;
  const auto or_null = [](const std::optional<int64_t>& value) { return value ? Json(*value) : Json(); };
  const MemoryPlan& plan = run.memory;
  Json result = {
      {"total_bytes", plan.total_bytes()},
      {"overhead_bytes", plan.overhead_bytes},
      {"task_bytes", bytes_of(run.tasks)},
      {"largest_part", largest_part(plan).name},
      {"parameters", parameter_count(shape.model)},
      {"trained_parameters", trained_parameter_count(shape.model)},
      {"base_weights", !shape.model.lora ? Json() : Json(shape.frozen_type.is_q8 ? "q8" : "stored")},
      {"batch_tokens", shape.tokens()},
      {"micro_batch", plan.layout.micro_batch},
      {"head_rows", plan.layout.head_rows},
      {"recompute", policy_text(plan.layout.recompute)},
      {"budget_bytes", budget ? Json(budget->bytes) : Json()},
      {"fits", run.shortage.empty()},
      {"largest_micro_batch", or_null(report.largest_micro_batch)},
      {"store_everything_bytes", report.store_everything_bytes}};
  for (const MemoryPart& part : parts_of(plan)) result[std::string(part.key)] = part.bytes;
  for (const LevelReport& level : report.levels) {
    result["levels"][level.name] = {{"activation_bytes", level.plan.activation_bytes},
                                    {"total_bytes", level.plan.total_bytes()},
                                    {"extra_work", level.extra_work},
                                    {"largest_micro_batch", or_null(level.largest_micro_batch)}};
  }
  return result;
}

int run_plan(Invocation& invocation) {
  RunRequest request;  // All of train's, so that any config file that it takes can be planned.
  std::optional<int64_t> vocab;
  SettingTable flags;
  flags.count("vocab", vocab, "Tokens in the vocabulary; by default the data's, or 50257")
      .between(1, kMaxVocab);
  request.declare(flags);
  invocation.parse_quietly(flags);
  invocation.warn_of_slips();
  request.given = flags.given();

  const Preview preview = preview_run(request, vocab);
  if (invocation.wants_json()) {
    invocation.print_json(plan_json(preview.plan));
  } else {
    invocation.print(plan_text(preview));
  }
  return 0;
}

}  // namespace

Command plan_command() {
  return {.name = "plan",
          .summary = "Show the memory that a run will need, without running it",
          .example = "gptsmith plan --size gpt2-large --micro-batch 4 --memory-budget 16GiB",
          .run = run_plan};
}

}  // namespace gptsmith
