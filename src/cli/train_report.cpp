#include "cli/train_report.h"

#include <nlohmann/json.hpp>

#include "cli/devices.h"
#include "cli/output.h"
#include "cli/summary.h"
#include "core/console.h"
#include "core/units.h"

namespace gptsmith {

void announce(const RunPlan& plan, const Backend& backend, int ranks, int64_t budget) {
  const Schedule schedule = plan.settings.schedule();
  const int64_t rows = schedule.steps * plan.shape.rows;
  notice("model   {}", describe_model(plan.shape.model));
  notice("data    {} training and {} validation tokens", format_count(plan.dataset.tokens(Split::train)),
         format_count(plan.dataset.tokens(Split::val)));
  if (const std::string packing = plan.windows.packing_report(); !packing.empty())
    notice("        {}", packing);
  notice("batch   {}", describe_batch(plan.shape, ranks));
  if (ranks > plan.shape.lanes) {
    notice(
        "        {} ranks have no lane and only hold optimizer state. --lanes {} would use them, at other "
        "last bits",
        ranks - plan.shape.lanes, ranks);
  }
  notice(
      "length  {} steps, {:.3g} epochs; {} at rate {} after {} steps of warm-up",
      format_count(schedule.steps), static_cast<double>(rows) / static_cast<double>(plan.windows.per_epoch()),
      plan.shape.optimizer.algorithm == Algorithm::muon ? "Muon" : "AdamW", schedule.peak, schedule.warmup);
  notice("device  {}", describe_device(backend, plan.settings.step.device));
  notice("memory  {}", describe_memory(plan.memory, budget));
}

void print_outcome(const Call& call, const RunOutcome& outcome) {
  const LogSummary& log = outcome.log;
  notice("goodput {:.0f}%: {} of {} went into steps that count{}", 100 * log.goodput(),
         format_seconds(log.step_seconds), format_seconds(log.run_seconds),
         log.events.empty() ? "" : "; " + log.describe_events());
  if (!call.wants_json()) {
    const std::string loss =
        outcome.val_loss ? fmt::format(", validation loss {:.4f}", *outcome.val_loss) : "";
    print_result(fmt::format("step {}{}, saved as {}\n", outcome.step, loss, outcome.checkpoint.string()));
    return;
  }
  print_json({{"step", outcome.step},
              {"loss", outcome.loss ? Json(*outcome.loss) : Json()},
              {"val_loss", outcome.val_loss ? Json(*outcome.val_loss) : Json()},
              {"tokens_per_s", outcome.tokens_per_s},
              {"goodput", log.goodput()},
              {"save_wait_s", outcome.save_wait_seconds},
              {"stopped_early", outcome.stopped_early},
              {"checkpoint", outcome.checkpoint.string()}});
}

}  // namespace gptsmith
