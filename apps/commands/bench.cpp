#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "commands/commands.h"
#include "commands/summary.h"
#include "core/units.h"
#include "platform/machine.h"
#include "run/benchmark.h"

namespace gptsmith {
namespace {

double median_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// An operation's roofline is the longer of two times: its arithmetic at the peak, and its bytes at the
// bandwidth.
Json profile_rows(const BenchmarkResult& timings, const std::optional<CpuLimits>& limits) {
  Profiler::Entries entries = timings.profile;
  const double total = std::accumulate(timings.step_seconds.begin(), timings.step_seconds.end(), 0.0);
  std::sort(entries.begin(), entries.end(),
            [](const auto& a, const auto& b) { return a.seconds > b.seconds; });
  Json rows = Json::array();
  for (const Profiler::Entry& entry : entries) {
    if (entry.calls == 0) continue;
    Json row = {{"operation", entry.name},
                {"seconds", entry.seconds / static_cast<double>(timings.step_seconds.size())},
                {"share", entry.seconds / total},
                {"gflops", entry.cost.flops / entry.seconds / 1e9},
                {"gb_per_s", entry.cost.bytes / entry.seconds / 1e9}};
    if (limits) {
      const double floor =
          std::max(entry.cost.flops / limits->fma_flops, entry.cost.bytes / limits->bytes_per_second);
      row["of_roofline"] = floor / entry.seconds;
    }
    rows.push_back(row);
  }
  return rows;
}

std::string bench_text(const Json& result) {
  const auto number = [](const Json& object, const char* key) { return object.at(key).get<double>(); };
  std::string text =
      fmt::format("{} a step, {} tokens/s, {:.0f} GFLOP/s", format_seconds(number(result, "step_s")),
                  format_count(std::llround(number(result, "tokens_per_s"))), number(result, "gflops"));
  if (!result.at("fma_peak_gflops").is_null()) {
    text += fmt::format(" (fp32 arithmetic alone could reach {:.0f})", number(result, "fma_peak_gflops"));
  }
  if (result.contains("utilisation"))
    text += fmt::format(" ({:.0f}% of the peak)", 100 * number(result, "utilisation"));
  text += fmt::format(", {:.0f} MiB resident at most\n", number(result, "peak_rss_mib"));
  if (!result.contains("profile")) return text;
  text += fmt::format("\n{:<20}{:>10}{:>8}{:>10}{:>8}{:>15}\n", "operation", "ms a step", "share", "GFLOP/s",
                      "GB/s", "fp32 roofline");
  for (const Json& row : result.at("profile")) {
    const std::string limit =
        row.contains("of_roofline") ? fmt::format("{:.0f}%", 100 * number(row, "of_roofline")) : "";
    text += fmt::format("{:<20}{:>10.2f}{:>7.1f}%{:>10.0f}{:>8.1f}{:>15}\n",
                        row.at("operation").get<std::string>(), 1000 * number(row, "seconds"),
                        100 * number(row, "share"), number(row, "gflops"), number(row, "gb_per_s"), limit);
  }
  return text;
}

Json measure_steps(Runtime& runtime, const BenchmarkRequest& request, const Stopwatch& since_start) {
  const RunPlan plan = plan_benchmark(request, runtime);
  const StepConfig& shape = plan.config.step;
  const int ranks = plan.machine.ranks;
  notice("model   {}\nbatch   {}\ndevice  {}\nmemory  {}", describe_model(shape.model),
         describe_batch(shape, ranks), runtime.describe(),
         describe_memory(plan.memory, plan.machine.budget->bytes));

  const BenchmarkResult timings = run_benchmark(request, plan, runtime, since_start);
  const int64_t peak_resident = peak_resident_memory();  // Before the roofline's buffer adds to it.

  const DeviceDescription description = runtime.backend().describe();
  const auto limits =
      description.device == "cpu" ? std::optional(measure_cpu_limits(runtime.threads())) : std::nullopt;
  const double step_seconds = median_of(timings.step_seconds);
  const double tokens_per_s = static_cast<double>(shape.tokens()) / step_seconds;
  const double flops = tokens_per_s * shape.flops_per_token();
  Json result = {{"step_s", step_seconds},
                 {"tokens_per_s", tokens_per_s},
                 {"gflops", flops / 1e9},
                 {"fma_peak_gflops", limits ? Json(limits->fma_flops * ranks / 1e9) : Json()},
                 {"memory_gb_per_s", limits ? Json(limits->bytes_per_second / 1e9) : Json()},
                 {"start_s", timings.start_seconds},
                 {"loss", timings.loss},
                 {"peak_rss_mib", divide_up(peak_resident, kMiB)},
                 {"planned_bytes", plan.memory.total_bytes()},
                 {"requested_bytes", timings.requested_bytes},
                 {"hardware", description.hardware},
                 {"kernels", description.kernels},
                 {"precision", name_of(description.precision)}};
  if (description.peak_flops) result["utilisation"] = flops / ranks / *description.peak_flops;
  if (request.profile) result["profile"] = profile_rows(timings, limits);
  return result;
}

int run_bench(Invocation& invocation) {
  const Stopwatch since_start;
  BenchmarkRequest request;
  SettingTable flags;
  request.declare(flags);
  invocation.parse_quietly(flags);
  request.given = flags.given();
  return invocation.run_on_ranks(request.step, [&](Runtime& runtime) {
    invocation.warn_of_slips();
    const Json result = measure_steps(runtime, request, since_start);
    if (invocation.wants_json()) {
      invocation.print_json(result);
    } else {
      invocation.print(bench_text(result));
    }
    return 0;
  });
}

}  // namespace

Command bench_command() {
  return {.name = "bench",
          .summary = "Time the real training step on random tokens",
          .example = "gptsmith bench --size gpt2 --batch-tokens 4096 --profile",
          .run = run_bench};
}

}  // namespace gptsmith
