#include <array>
#include <set>

#include "report/chart.h"
#include "report/sections.h"
#include "text/vocabulary.h"

namespace gptsmith {
namespace {

// As build-nanogpt's notebook has them: the loss on FineWeb-Edu's validation shard, and per-token acc_norm.
constexpr double kGpt2ValidationLoss = 3.2924;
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

// Those of the size nearest to the largest model.
std::vector<Chart::Mark> hellaswag_baselines(std::span<const RunView> runs) {
  int64_t parameters = 1;
  for (const RunView& run : runs) {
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

// Losses over another vocabulary do not compare at all.
std::vector<Chart::Mark> loss_baselines(std::span<const RunView> runs) {
  const auto has_gpt2_vocabulary = [](const RunView& run) {
    return !run.starts.empty() && run.starts.back().vocab == kGpt2VocabSize;
  };
  if (!std::ranges::any_of(runs, has_gpt2_vocabulary)) return {};
  return {{kGpt2ValidationLoss, fmt::format("GPT-2 124M on FineWeb-Edu: {}", kGpt2ValidationLoss)}};
}

// Runs of different batch sizes are compared by tokens.
class Overlay {
 public:
  explicit Overlay(std::span<const RunView> runs)
      : runs_(runs), by_tokens_(std::ranges::any_of(runs, [&](const RunView& run) {
          return run.setting("batch-tokens") != runs[0].setting("batch-tokens");
        })) {}

  // The second key is drawn dashed.
  Markup draw_keys(Chart chart, std::initializer_list<std::string> keys) {
    chart.x_label = by_tokens_ ? "tokens" : "step";
    for (const std::string& key : keys) {
      drawn_.insert(key);
      for (const RunView& run : runs_) {
        if (const Curve* curve = run.history.curve(key))
          chart.series.push_back(
              {curve, run.colour, run.name + ": " + key, x_scale(run), key != *keys.begin()});
      }
    }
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
  std::set<std::string> drawn_ = {"step_s"};
};

}  // namespace

Markup curve_charts(std::span<const RunView> runs) {
  Overlay overlay(runs);
  Markup charts;
  const auto add = [&](const Chart& chart, std::initializer_list<std::string> keys) {
    charts.add("{}", overlay.draw_keys(chart, keys));
  };
  add({.title = "Training loss", .is_logarithmic = true, .events = overlay.events()}, {"loss"});
  add({.title = "Validation loss", .is_logarithmic = true, .baselines = loss_baselines(runs)},
      {"val_loss", "ema_val_loss"});
  const auto add_by_source = [&](const std::string& prefix, const std::string& title) {
    for (const std::string& key : overlay.other_keys()) {
      if (key.starts_with(prefix)) add({.title = title + key.substr(prefix.size())}, {key});
    }
  };
  add_by_source("val_loss/", "Validation loss on ");
  add_by_source("epochs/", "Epochs of ");
  add({.title = "HellaSwag, acc_norm", .baselines = hellaswag_baselines(runs)},
      {"hellaswag_acc_norm", "hellaswag_nanogpt_acc_norm"});
  add({.title = "Rewards of the chosen and the rejected replies"}, {"reward_chosen", "reward_rejected"});
  add({.title = "Margin of the rewards"}, {"margin", "val_margin"});
  add({.title = "Pairs that are ranked rightly"}, {"accuracy", "val_accuracy"});
  add({.title = "Balance loss"}, {"balance_loss"});
  add({.title = "The busiest expert's load, over an even one"}, {"peak_expert_load"});
  add({.title = "Learning rate"}, {"lr"});
  add({.title = "Gradient norm", .is_logarithmic = true}, {"grad_norm"});
  add({.title = "Tokens a second"}, {"tokens_per_s"});
  for (const std::string& key : overlay.other_keys()) add({.title = key}, {key});
  return charts;
}

}  // namespace gptsmith
