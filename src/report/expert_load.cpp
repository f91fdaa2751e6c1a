#include "report/expert_load.h"

#include <cmath>
#include <numeric>

#include "report/sections.h"

namespace gptsmith {
namespace {

constexpr size_t kMostNumberedExperts = 16;
constexpr size_t kMostShownCells = 8192;

double over_even(double share, const std::vector<double>& layer) {
  return share * static_cast<double>(layer.size());
}

// Blue for less than an even share, and red for more.
Markup load_cell(const std::vector<double>& layer, size_t expert) {
  const double excess = std::clamp(over_even(layer[expert], layer) - 1, -1.0, 1.0);
  const std::string percent = fmt::format("{:.1f}%", 100 * layer[expert]);
  return Markup::format(R"x(<td title="expert {}: {}" style="background:rgb({} / {:.2f})">{})x", expert,
                        percent, excess > 0 ? "220 70 40" : "50 120 220", 0.7 * std::abs(excess),
                        layer.size() <= kMostNumberedExperts ? percent : "");
}

}  // namespace

ExpertLoad load_from_counts(std::span<const double> counts, int64_t experts) {
  ExpertLoad load;
  for (; !counts.empty(); counts = counts.subspan(experts)) {
    std::vector<double>& layer = load.emplace_back(counts.begin(), counts.begin() + experts);
    const double total = std::max(std::accumulate(layer.begin(), layer.end(), 0.0), 1.0);
    for (double& share : layer) share = std::round(1e4 * share / total) / 1e4;
  }
  return load;
}

double peak_load(const ExpertLoad& load) {
  double peak = 0;
  for (const std::vector<double>& layer : load) {
    for (const double share : layer) peak = std::max(peak, over_even(share, layer));
  }
  return peak;
}

std::string describe_collapse(const ExpertLoad& load) {
  for (size_t index = 0; index < load.size(); ++index) {
    const std::vector<double>& layer = load[index];
    const int64_t starved =
        std::ranges::count_if(layer, [&](double share) { return over_even(share, layer) < 0.1; });
    if (starved > 0 && 3 * starved >= std::ssize(layer)) {
      return fmt::format("the routing has collapsed: in layer {}, {} of the {} experts get almost no tokens",
                         index, starved, layer.size());
    }
  }
  return "";
}

Markup expert_load_table(const RunView& run) {
  const LogLine& line = run.history.latest_expert_load();
  if (line.expert_load.empty()) return {};
  Markup rows;
  size_t cells = 0;
  for (size_t index = 0; index < line.expert_load.size() && cells < kMostShownCells; ++index) {
    const std::vector<double>& layer = line.expert_load[index];
    rows.add("<tr><th>layer&nbsp;{}", index);
    for (size_t expert = 0; expert < layer.size() && cells++ < kMostShownCells; ++expert)
      rows.add("{}", load_cell(layer, expert));
  }
  Markup page = Markup::format(
      R"(<div style="overflow-x:auto"><table class="load">{}</table></div><p>Each expert's share of the )"
      "tokens' choices at step {}. Blue is less than an even share, and red more.</p>",
      rows, line.step);
  const std::string collapse = describe_collapse(line.expert_load);
  if (!collapse.empty() && run.history.summary().events.contains("collapse"))
    page.add("<p><strong>Warning: {}.</strong></p>", collapse);
  return page;
}

}  // namespace gptsmith
