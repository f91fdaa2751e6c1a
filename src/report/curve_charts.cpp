#include <array>
#include <set>

#include "report/chart.h"
#include "report/sections.h"

namespace gptsmith {
namespace {

// As build-nanogpt's notebook has them: the loss on FineWeb-Edu's validation shard, and per-token acc_norm.
constexpr double kGpt2ValidationLoss = 3.2924;
constexpr double kHellaSwagItems = 10042;
struct HellaSwagBaseline {
  const char* size;
  double parameters;
  double gpt2;
  double gpt3;
};
constexpr std::array<HellaSwagBaseline, 4> kHellaSwagBaselines = {{{"124M", 124e6, 0.294463, 0.337},
                                                                   {"350M", 355e6, 0.375224, 0.436},
                                                                   {"774M", 774e6, 0.431986, 0.510},
                                                                   {"1558M", 1558e6, 0.488946, 0.547}}};

// Those of the size nearest to the largest model, if every run scores the whole validation set.
std::vector<Chart::Mark> hellaswag_baselines(std::span<const RunView> runs) {
  int64_t parameters = 1;
  for (const RunView& run : runs) {
    const double items =
        std::max(run.history.count("hellaswag_items"), run.history.count("hellaswag_nanogpt_items"));
    if (items > 0 && items != kHellaSwagItems) return {{0.25, "chance"}};
    if (!run.starts.empty()) parameters = std::max(parameters, run.starts.back().parameters);
  }
  const HellaSwagBaseline nearest =
      std::ranges::min(kHellaSwagBaselines, {}, [&](const HellaSwagBaseline& baseline) {
        return std::abs(std::log(baseline.parameters / static_cast<double>(parameters)));
      });
  return {{0.25, "chance"},
          {nearest.gpt2, fmt::format("GPT-2 {}: {:.4f}", nearest.size, nearest.gpt2)},
          {nearest.gpt3, fmt::format("GPT-3 of that size: {}", nearest.gpt3)}};
}

std::vector<Chart::Mark> loss_baselines(std::span<const RunView> runs) {
  const auto is_on_its_data = [](const RunView& run) {
    return !run.starts.empty() && run.starts.back().validates_on_fineweb_edu;
  };
  if (!std::ranges::all_of(runs, is_on_its_data)) return {};
  return {{kGpt2ValidationLoss, fmt::format("GPT-2 124M on FineWeb-Edu: {}", kGpt2ValidationLoss)}};
}

using Stroke = Chart::Stroke;

// One key of the log, as a chart shows it.
struct Line {
  std::string key;
  std::string label;
  Stroke stroke = Stroke::plain;
};

// Runs of different batch sizes are compared by tokens.
class Overlay {
 public:
  explicit Overlay(std::span<const RunView> runs)
      : runs_(runs), by_tokens_(std::ranges::any_of(runs, [&](const RunView& run) {
          return run.setting("batch-tokens") != runs[0].setting("batch-tokens");
        })) {}

  // The colours tell runs apart, and the strokes their lines. One run's lines have a colour each.
  Markup draw_lines(Chart chart, const std::vector<Line>& lines, bool in_bits_per_byte = false) {
    chart.x_label = by_tokens_ ? "tokens" : "step";
    std::vector<Chart::Key> strokes;
    std::set<const RunView*> shown;
    for (const Line& line : lines) {
      drawn_.insert(line.key);
      const size_t before = chart.series.size();
      const std::string colour = runs_.size() == 1 ? series_colour(strokes.size()) : "#808080";
      for (const RunView& run : runs_) {
        const Curve* curve = run.history.curve(line.key);
        const std::optional<double> factor = in_bits_per_byte ? run.bits_per_byte_factor() : 1;
        if (curve == nullptr || !factor) continue;
        chart.series.push_back({curve, runs_.size() == 1 ? colour : run.colour, run.name + ": " + line.key,
                                line.stroke, x_scale(run), *factor});
        shown.insert(&run);
      }
      if (chart.series.size() > before && !line.label.empty())
        strokes.push_back({line.label, colour, line.stroke});
    }
    for (const RunView* run : shown) {
      if (runs_.size() > 1) chart.legend.push_back({run->name, run->colour});
    }
    chart.legend.insert(chart.legend.end(), strokes.begin(), strokes.end());
    return draw(chart);
  }

  std::vector<Chart::Mark> events() const {
    std::vector<Chart::Mark> marks;
    for (const RunView& run : runs_) {
      for (const LogLine& event : run.history.events())
        marks.push_back({static_cast<double>(event.step) * x_scale(run), run.name + ": " + event.message});
    }
    return marks;
  }

  void pass_over(const std::string& key) { drawn_.insert(key); }
  std::set<std::string> other_keys() const {
    std::set<std::string> keys;
    for (const RunView& run : runs_) {
      for (const auto& [key, curve] : run.history.curves()) {
        if (!drawn_.contains(key)) keys.insert(key);
      }
    }
    return keys;
  }

 private:
  double x_scale(const RunView& run) const { return by_tokens_ ? run.history.tokens_per_step() : 1; }

  std::span<const RunView> runs_;
  bool by_tokens_;
  std::set<std::string> drawn_ = {"step_s", "val_bits_per_byte"};
};

// Where tokenizers differ, a run whose log has no bits per byte gets a chart to itself.
Markup loss_charts(std::span<const RunView> runs, Overlay& overlay) {
  const std::vector<Line> lines = {
      {"loss", "training, smoothed", Stroke::smoothed},
      {"val_loss", "validation", Stroke::marked},
      {"ema_val_loss", "validation of the averaged weights (EMA)", Stroke::dashed}};
  const bool in_bits = tokenizers_differ(runs);
  const std::string unit = in_bits ? ", in bits per byte" : "";
  const auto baselines = loss_baselines(runs);
  Markup charts = overlay.draw_lines(
      {.title = "Loss" + unit, .is_logarithmic = true, .baselines = baselines, .events = overlay.events()},
      lines, in_bits);
  if (runs.size() > 1) {
    charts.add("{}", overlay.draw_lines(
                         {.title = "Validation loss" + unit, .is_logarithmic = true, .baselines = baselines},
                         {{"val_loss", "", Stroke::marked}}, in_bits));
  }
  for (const RunView& run : runs) {
    if (in_bits && !run.bits_per_byte_factor())
      charts.add("{}", Overlay({&run, 1}).draw_lines({.title = "Loss of " + run.name, .is_logarithmic = true},
                                                     lines));
  }
  return charts;
}

}  // namespace

Markup curve_charts(std::span<const RunView> runs) {
  Overlay overlay(runs);
  Markup charts = loss_charts(runs, overlay);
  const auto add = [&](const Chart& chart, const std::vector<Line>& lines) {
    charts.add("{}", overlay.draw_lines(chart, lines));
  };
  // Any other loss is in nats per token too, and so is drawn for one tokenizer at a time.
  const auto add_key = [&](const std::string& title, const std::string& key) {
    const bool is_per_token =
        key.starts_with("val_loss/") || key.ends_with("_loss") || key.ends_with("_perplexity");
    if (!is_per_token || !tokenizers_differ(runs)) return add({.title = title}, {{key}});
    for (const RunView& run : runs)
      charts.add("{}", Overlay({&run, 1}).draw_lines({.title = run.name + ": " + title}, {{key}}));
    overlay.pass_over(key);
  };
  const auto add_by_source = [&](const std::string& prefix, const std::string& title) {
    for (const std::string& key : overlay.other_keys()) {
      if (key.starts_with(prefix)) add_key(title + key.substr(prefix.size()), key);
    }
  };
  const auto beside_validation = [](const std::string& key) {
    return std::vector<Line>{{key, "training, smoothed", Stroke::smoothed},
                             {"val_" + key, "validation", Stroke::marked}};
  };
  add_by_source("val_loss/", "Validation loss on ");
  add_by_source("epochs/", "Epochs of ");
  add({.title = "HellaSwag, acc_norm", .baselines = hellaswag_baselines(runs)},
      {{"hellaswag_acc_norm"}, {"hellaswag_nanogpt_acc_norm"}});
  add({.title = "Accuracy on your questions"},
      {{"choices_acc", "acc"}, {"choices_acc_norm", "acc_norm", Stroke::dashed}});
  add({.title = "Rewards of the replies"},
      {{"reward_chosen", "chosen"}, {"reward_rejected", "rejected", Stroke::dashed}});
  add({.title = "Margin of the rewards"}, beside_validation("margin"));
  add({.title = "Pairs that are ranked correctly"}, beside_validation("accuracy"));
  add({.title = "Balance loss"}, {{"balance_loss"}});
  add({.title = "The busiest expert's load, over an even one"}, {{"peak_expert_load"}});
  add({.title = "Learning rate"}, {{"lr"}});
  add({.title = "Gradient norm", .is_logarithmic = true}, {{"grad_norm"}});
  add({.title = "Tokens per second"}, {{"tokens_per_s", "", Stroke::smoothed}});
  for (const std::string& key : overlay.other_keys()) add_key(key, key);
  return charts;
}

}  // namespace gptsmith
