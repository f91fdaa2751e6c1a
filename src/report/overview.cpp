#include <set>

#include "core/units.h"
#include "report/sections.h"

namespace gptsmith {
namespace {

std::set<std::string> setting_keys(std::span<const RunView> runs) {
  std::set<std::string> keys;
  for (const RunView& run : runs) {
    for (const auto& entry : run.settings) keys.insert(entry.first);
  }
  return keys;
}

Markup differing_settings(const RunView& run, std::span<const RunView> runs) {
  Markup list;
  for (const std::string& key : setting_keys(runs)) {
    const auto differs = [&](const RunView& other) { return other.setting(key) != run.setting(key); };
    if (!run.setting(key).empty() && std::ranges::any_of(runs, differs))
      list.add(R"(<code class="setting">{} {}</code> )", key, run.setting(key));
  }
  return list;
}

std::optional<double> last_value(const RunView& run, std::string_view key) {
  const Curve* curve = run.history.curve(key);
  return curve != nullptr ? std::optional(curve->last()) : std::nullopt;
}

std::string last_figure(const RunView& run, std::string_view key) {
  const std::optional<double> value = last_value(run, key);
  return value ? fmt::format("{:.4f}", *value) : "";
}

struct Ranking {
  std::string key;  // Empty if the runs cannot be compared.
  std::string note;
};

Ranking ranking_of(std::span<const RunView> runs) {
  if (runs.size() == 1) return {};
  if (tokenizers_differ(runs)) {
    return {
        "val_bits_per_byte",
        "The tokenizers differ, so losses per token cannot be compared. The runs are ranked by their last "
        "validation in bits per byte, which is fair only if they validate on the same text."};
  }
  const auto data_of = [](const RunView& run) {
    return run.starts.empty() ? "" : run.starts.back().data_identity;
  };
  if (std::ranges::any_of(runs, [&](const RunView& run) { return data_of(run) != data_of(runs[0]); }))
    return {"",
            "The runs have different data, so they are not ranked: a lower loss may only mean easier text."};
  return {"val_loss", "The runs are ranked by their last validation loss."};
}

Markup validation_cell(const RunView& run) {
  const LogSummary& log = run.history.summary();
  Markup cell = Markup::format("{}", last_figure(run, "val_loss"));
  if (log.validation_step && log.validation_step != log.last_step)
    cell.add("<small> at step {}</small>", *log.validation_step);
  return cell;
}

}  // namespace

Markup overview(std::span<const RunView> runs) {
  const Ranking ranking = ranking_of(runs);
  std::vector<const RunView*> order;
  for (const RunView& run : runs) order.push_back(&run);
  std::ranges::sort(order, {}, [&](const RunView* run) {
    return std::pair(last_value(*run, ranking.key).value_or(INFINITY), run);
  });

  const bool is_sweep = runs.size() > 1;
  Markup rows;
  for (int64_t rank = 0; const RunView* run : order) {
    const LogSummary& log = run->history.summary();
    const double tokens = static_cast<double>(log.last_step) * run->history.tokens_per_step();
    rows.add("<tr><td>{}{}<td>{}<td>{}", last_value(*run, ranking.key) ? fmt::format("{}. ", ++rank) : "",
             keyed(run->colour, run->name), validation_cell(*run), last_figure(*run, "val_bits_per_byte"));
    if (is_sweep) rows.add(R"(<td class="differs">{})", differing_settings(*run, runs));
    rows.add("<td>{}<td>{}<td>{} of {}<td>{}<td>{}<td>{}<td>{:.0f}%<td>{}", last_figure(*run, "loss"),
             run->starts.empty() ? "" : format_short_count(run->starts.back().parameters), log.last_step,
             run->setting("steps"), format_short_count(std::llround(tokens)),
             format_count(std::llround(run->history.tokens_per_s())), format_seconds(log.run_seconds),
             100 * log.goodput(), log.describe_events());
  }
  return Markup::format(
      R"(<p>{}</p><div class="wide"><table id="runs"><tr><th>Run<th>Validation loss<th>Bits per byte{}<th>Last batch's loss)"
      R"(<th>Parameters<th>Step<th>Tokens<th>Tokens/s<th>Time<th title="The share of the time that went into steps )"
      R"(that count">Goodput<th>Events{}</table></div>)",
      ranking.note, is_sweep ? Markup::format("<th>Settings that differ") : Markup(), rows);
}

Markup settings_table(std::span<const RunView> runs) {
  Markup table;
  for (const RunView& run : runs) table.add("<th>{}", keyed(run.colour, run.name));
  for (const std::string& key : setting_keys(runs)) {
    table.add("<tr><td>{}", key);
    for (const RunView& run : runs) table.add("<td><code>{}</code>", run.setting(key));
  }
  return Markup::format(R"(<div class="wide"><table><tr><th>Setting{}</table></div>)", table);
}

}  // namespace gptsmith
