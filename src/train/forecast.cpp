#include "train/forecast.h"

#include <algorithm>

namespace gptsmith {
namespace {

// s b h (34 + 5 a s / h) a layer: 16-bit values, with the attention matrices and dropout masks stored.
double korthikanti_bytes(const StepShape& shape, int64_t micro_batch) {
  const ModelConfig& model = shape.model;
  return static_cast<double>(model.layers * shape.window * micro_batch) *
         static_cast<double>(34 * model.width + 5 * model.heads * shape.window);
}

}  // namespace

Forecast forecast(const Traits& traits, const StepShape& shape, int ranks, const Footprint& side_work,
                  const MemorySettings& settings, const std::optional<Budget>& budget) {
  MemoryGauge gauge(traits, shape, ranks, side_work);
  const LayoutRequest request = layout_request(settings, shape);
  const auto best = best_plan(gauge, request, budget ? budget->bytes : std::numeric_limits<int64_t>::max());
  Forecast result{.plan = best ? *best : leanest_plan(gauge, request), .fits = best.has_value()};
  if (budget && !best) result.shortage = explain_shortage(request, gauge, *budget);
  result.store_everything_bytes = korthikanti_bytes(shape, result.plan.layout.micro_batch);

  const auto largest_at = [&](const RecomputePolicy& policy) -> std::optional<int64_t> {
    if (!budget) return std::nullopt;
    const StepLayout layout{.head_rows = request.head_rows.value_or(kHeadGranule), .recompute = policy};
    return largest_micro_batch(traits, shape, ranks, side_work, layout, budget->bytes);
  };
  for (const char* name : {"none", "selective", "full", "sqrt"}) {
    StepLayout layout = result.plan.layout;
    layout.recompute = parse_policy(name, shape.model.layers);
    LevelForecast& level =
        result.levels.emplace_back(LevelForecast{.name = name, .plan = gauge.measure(layout)});
    level.extra_work = level.plan.work / result.levels.front().plan.work - 1;
    level.largest_micro_batch = largest_at(layout.recompute);
    result.largest_micro_batch = std::max(result.largest_micro_batch, level.largest_micro_batch);
  }
  if (request.recompute) result.largest_micro_batch = largest_at(*request.recompute);
  return result;
}

}  // namespace gptsmith
