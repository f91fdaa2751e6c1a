#include "run/metrics.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/events.h"
#include "core/units.h"
#include "report/expert_load.h"

namespace gptsmith {

Metrics::Metrics(const MonitorOptions& monitor, RunObserver& observer)
    : log_(LogWriter(monitor.run)), monitor_(std::make_unique<Monitor>(monitor)), observer_(&observer) {}

void Metrics::step(const StepReport& report, const BySource& epochs, const RunConfig& config) {
  constexpr int64_t kLoadEvery = 20;
  if (!log_) return;
  observer_->on_step(report);
  Json fields = {{"loss", report.stats.loss},
                 {"lr", report.rate},
                 {"grad_norm", report.stats.norm},
                 {"step_s", report.seconds},
                 {"tokens_per_s", report.tokens_per_s}};
  for (const auto& [name, mean] : report.stats.figures) fields[name] = mean;
  for (const auto& [name, count] : epochs) fields["epochs/" + name] = count;
  ExpertLoad load;
  if (const auto& experts = config.step.model.experts) {
    load = load_from_counts(report.stats.expert_load, experts->count);
    fields["peak_expert_load"] = peak_load(load);
    if (report.step % kLoadEvery == 0 || report.step == 1 || report.step == config.schedule.steps)
      fields["expert_load"] = load;
  }
  record(report.step, std::move(fields));
  if (!load.empty()) watch_for_collapse(report, load);
}

// Routers often swing early on, so it warns once a collapse has lasted. Too few tokens say nothing.
void Metrics::watch_for_collapse(const StepReport& report, const ExpertLoad& load) {
  constexpr int64_t kLastingSteps = 50;
  constexpr double kLeastMeanChoices = 8;
  const std::vector<double>& counts = report.stats.expert_load;
  if (std::reduce(counts.begin(), counts.end()) < kLeastMeanChoices * static_cast<double>(counts.size()))
    return;
  const std::string collapse = describe_collapse(load);
  collapsed_steps_ = collapse.empty() ? 0 : collapsed_steps_ + 1;
  if (collapsed_steps_ == kLastingSteps)
    intervention(report.step, "collapse",
                 compose("{}. A higher [[balance-weight]] evens the load", collapse));
}

void Metrics::validation(int64_t step, const ValidationLoss& result) {
  if (!log_) return;
  Json fields = {{"val_loss", result.loss}, {"val_tokens", result.tokens}};
  if (result.bits_per_byte) fields["val_bits_per_byte"] = *result.bits_per_byte;
  std::string parts;
  for (const auto& [name, loss] : result.by_source) {
    fields["val_loss/" + name] = loss;
    parts += fmt::format("{} {} {:.4f}", parts.empty() ? ":" : ",", name, loss);
  }
  for (const auto& [name, value] : result.figures) {
    fields["val_" + name] = value;
    parts += fmt::format(", {} {:.4f}", name, value);
  }
  notice("step {}  validation loss {:.4f} on {} tokens{}", step, result.loss, format_count(result.tokens),
         parts);
  record(step, std::move(fields));
}

void Metrics::samples(int64_t step, std::string_view prompt, std::span<const Sample> samples) {
  if (!log_) return;
  std::vector<std::string> texts;
  for (const Sample& sample : samples) {
    texts.push_back(sample.text);
    // The margin keeps generated text from passing for a line of the log.
    std::string quoted = "  | ";
    for (const char c : std::string(prompt) + sample.text) quoted += c == '\n' ? "\n  | " : std::string(1, c);
    notice("step {}  sample\n{}", step, quoted);
  }
  record(step, {{"prompt", prompt}, {"samples", texts}});
}

void Metrics::task(int64_t step, const std::string& name, const Report& report) {
  if (!log_) return;
  Json fields = {{name + '_' + report.unit, report.count}};
  std::string figures;
  for (const Figure& figure : report.figures) {
    fields[name + '_' + figure.name] = figure.value;
    figures += fmt::format("  {} {:.4f}", figure.name, figure.value);
  }
  notice("step {}  {}{} on {} {}", step, name, figures, format_count(report.count), report.unit);
  record(step, std::move(fields));
}

void Metrics::average_validation(int64_t step, double loss) {
  if (!log_) return;
  notice("step {}  validation loss {:.4f} of the moving average", step, loss);
  record(step, {{"ema_val_loss", loss}});
}

void Metrics::event(int64_t step, std::string_view kind, std::string_view message) {
  if (!log_) return;
  notice("step {}  {}", step, message);
  record_event(step, kind, message);
}

void Metrics::intervention(int64_t step, std::string_view kind, std::string_view message) {
  if (!log_) return;
  warn("after step {}: {}", step, message);
  record_event(step, kind, message);
}

void Metrics::record_event(int64_t step, std::string_view kind, std::string_view message) {
  record(step, {{"event", kind}, {"message", message}});
}

void Metrics::take_back(const LogCut& cut) {
  if (!log_) return;
  const LogSummary before = log_->take_back(cut);
  if (!earlier_seconds_) earlier_seconds_ = before.run_seconds;
  monitor_->start_from(cut.step);
  observer_->on_start();
}

void Metrics::note_save() {
  if (!log_) return;
  log_->catch_up();
  monitor_->flush_events();  // The steps up to a checkpoint will not be logged again.
  observer_->on_save(monitor_->history());
}

LogSummary Metrics::summary() const {
  if (!log_) return {};
  LogSummary summary = monitor_->history().summary();
  summary.run_seconds = earlier_seconds_.value_or(0) + clock_.seconds();
  return summary;
}

void Metrics::record(int64_t step, Json fields) {
  if (!log_) return;
  fields["step"] = step;
  fields["run_s"] = std::round(1e3 * (earlier_seconds_.value_or(0) + clock_.seconds())) / 1e3;
  const std::string text = json_text(fields);
  log_->append(text);
  if (const std::optional<LogLine> line = parse_log_line(text)) {
    monitor_->add(*line);
    observer_->on_log(*line, monitor_->history());
  }
}

}  // namespace gptsmith
