#include "cli/summary.h"

#include <fmt/core.h>

#include "core/units.h"
#include "plan/budget.h"

namespace gptsmith {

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

}  // namespace gptsmith
