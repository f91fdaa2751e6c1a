#include "commands/summary.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "checkpoint/run_folder.h"
#include "core/units.h"
#include "plan/budget.h"

namespace gptsmith {
namespace {

void announce_sources(const RunSetup& setup) {
  const std::optional<Checkpoint>& checkpoint = setup.start.checkpoint();
  for (const std::string& line :
       forecast_sources(setup.windows, setup.plan.config, checkpoint ? checkpoint->state() : RunState()))
    notice("        {}", line);
  for (size_t source = 0; source < setup.data.sources().size(); ++source) {
    if (const std::string packing = setup.windows.of_source(source).packing_report(); !packing.empty())
      notice("        {}", packing);
  }
}

// What a newcomer would not guess.
void advise(const RunSetup& setup) {
  constexpr int64_t kFewSteps = 30;
  const RunConfig& config = setup.plan.config;
  const StepConfig& step = config.step;
  if (setup.start.checkpoint()) return;
  int64_t longest = 0;
  for (size_t source = 0; source < setup.data.sources().size(); ++source)
    longest =
        std::max(longest, setup.windows.of_source(source).longest_conversation().value_or(step.context));
  if (!config.from.empty()) {
    if (round_up(longest, 64) < step.context / 2 && config.schedule.steps < kFewSteps) {
      notice(
          "hint    so few steps teach little. [[context={}]] holds each conversation and makes more steps "
          "of them; raise [[epochs]] too",
          round_up(longest, 64));
    }
    return;
  }
  const double share = static_cast<double>(step.model.vocab * step.model.width) /
                       static_cast<double>(parameter_count(step.model));
  if (share > 0.75 && step.model.vocab > 8192 && !step.teacher) {
    notice(
        "hint    the token table is {:.0f}% of this model. One so small learns more in the same time from "
        "data prepared with [[tokenizer=bpe:4096]]",
        100 * share);
  }
  if (2 * longest < step.context) {
    notice(
        "hint    the longest conversation has {} tokens, so positions from there to {} are never trained, "
        "and a longer chat will go wrong. Use [[context={}]], or start from a trained model with [[from]]",
        longest, step.context, round_up(longest, 16));
  }
}

}  // namespace

std::string describe_batch(const StepConfig& shape, int ranks) {
  std::string text =
      fmt::format("{} tokens a step ({} x {})", format_count(shape.tokens()), shape.windows, shape.context);
  if (shape.lanes > 1 || ranks > 1) text += fmt::format(", lanes {}, ranks {}", shape.lanes, ranks);
  return text;
}

std::string optimizer_name(const StepConfig& shape) {
  return shape.update.algorithm == Algorithm::muon ? "Muon" : "AdamW";
}

std::string describe_update(const StepConfig& shape, const Schedule& schedule) {
  return fmt::format("{} at rate {}, warm-up {}{}", optimizer_name(shape), schedule.peak, schedule.warmup,
                     shape.dpo_beta ? fmt::format(", on DPO's loss with beta {}", *shape.dpo_beta) : "");
}

std::string describe_memory(const MemoryPlan& plan, int64_t budget) {
  return fmt::format("{} of {}: {}", format_bytes(plan.total_bytes()), format_bytes(budget),
                     describe_layout(plan.layout));
}

void announce(const RunSetup& setup) {
  const RunPlan& plan = setup.plan;
  const StepConfig& step = plan.config.step;
  const Schedule& schedule = plan.config.schedule;
  const int ranks = plan.machine.ranks;
  notice("model   {}", describe_model(step.model));
  if (step.teacher) notice("teacher {}", describe_model(*step.teacher));
  notice("data    {} training and {} validation tokens", format_count(setup.data.tokens(Split::train)),
         format_count(setup.data.tokens(Split::val)));
  announce_sources(setup);
  notice("batch   {}", describe_batch(step, ranks));
  if (ranks > step.lanes) {
    notice(
        "        {} ranks have no lane and only hold optimizer state. [[lanes={}]] would use them, at other "
        "last bits",
        ranks - step.lanes, ranks);
  }
  notice("length  {} steps, {:.3g} epochs", format_count(schedule.steps),
         static_cast<double>(schedule.steps * step.windows) / static_cast<double>(setup.windows.per_epoch()));
  notice("update  {}", describe_update(step, schedule));
  notice("device  {}", setup.runtime.describe());
  notice("memory  {}", describe_memory(plan.memory, plan.machine.budget->bytes));
  notice("report  {}, which follows the run", (Path(plan.config.out) / kReportFile).string());
  advise(setup);
}

std::string describe_step(const StepReport& report, int64_t steps) {
  return fmt::format("step {:>{}}/{}  loss {:.4f}  lr {:.2e}  norm {:.3f}  {}  {} tokens/s", report.step,
                     std::to_string(steps).size(), steps, report.stats.loss, report.rate, report.stats.norm,
                     format_seconds(report.seconds), format_count(std::llround(report.tokens_per_s)));
}

Json outcome_json(const RunOutcome& outcome) {
  return {{"step", outcome.step},
          {"loss", outcome.loss ? Json(*outcome.loss) : Json()},
          {"val_loss", outcome.val_loss ? Json(*outcome.val_loss) : Json()},
          {"val_step", outcome.log.validation_step ? Json(*outcome.log.validation_step) : Json()},
          {"tokens_per_s", outcome.tokens_per_s},
          {"goodput", outcome.log.goodput()},
          {"save_wait_s", outcome.save_wait_seconds},
          {"checks_s", outcome.check_seconds},
          {"stopped_early", outcome.stopped_early},
          {"health", name_of(outcome.health)},
          {"checkpoint", outcome.checkpoint.string()}};
}

double fraction_done(const ProgressStart& start, int64_t done) {
  return start.total > 0 ? std::clamp(static_cast<double>(done) / static_cast<double>(start.total), 0.0, 1.0)
                         : 0;
}

std::string describe_progress(const ProgressStart& start, int64_t done, double seconds) {
  const auto amount = [&](int64_t value) {
    return start.unit == ProgressStart::Unit::bytes ? format_bytes(value) : format_count(value);
  };
  const double rate = static_cast<double>(done - start.done) / seconds;
  const bool is_slow = start.unit == ProgressStart::Unit::items && rate < 10;
  const std::string speed = is_slow ? fmt::format("{:.2f}", rate) : amount(static_cast<int64_t>(rate));
  if (start.total <= 0) return fmt::format("{}  {}/s", amount(done), speed);
  std::string text = fmt::format("{}%  {} of {}  {}/s", static_cast<int>(100 * fraction_done(start, done)),
                                 amount(done), amount(start.total), speed);
  if (rate > 0 && done < start.total) {
    text += fmt::format("  {} left", format_seconds(static_cast<double>(start.total - done) / rate));
  }
  return text;
}

}  // namespace gptsmith
