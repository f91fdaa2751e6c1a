#include "report/page.h"

#include <cstring>
#include <set>

#include "core/units.h"
#include "io/files.h"
#include "report/chart.h"
#include "report/sections.h"

namespace gptsmith {
namespace {

constexpr std::string_view kPageStart = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="generator" content="gptsmith report">
)";

constexpr std::string_view kPageHead =
    R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 1160px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { margin-top: 2em; padding-top: .6em; border-top: 1px solid #8885 }
table { border-collapse: collapse; margin: .8em 0; font-variant-numeric: tabular-nums }
th, td { padding: .25em 1.3em .25em 0; border-bottom: 1px solid #8883; text-align: left; vertical-align: top }
th, td:first-child { overflow-wrap: normal }
th, figcaption, summary, mark { color: #808080; background: none }
pre, code { font-size: 13px; white-space: pre-wrap }
pre { margin: 0 0 .6em }
figure { margin: 2em 0 0 }
img { width: 100%; aspect-ratio: 2.6; image-rendering: pixelated }
.pair { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 440px), 1fr)); gap: 1em 2em }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .4em; border-radius: 2px }
.load { width: 100% }
.load td { padding: .25em .2em; text-align: center; overflow-wrap: normal }
.bar { display: flex; height: 1.2em; margin-bottom: .4em }
</style>
)";

Markup keyed(const std::string& colour, const std::string& label) {
  return Markup::format(R"(<span class="key" style="background:{}"></span><bdi>{}</bdi>)", colour, label);
}

Markup headed(const std::string& heading, const Markup& body) {
  return body.empty() ? body : Markup::format("<h3>{}</h3>{}\n", heading, body);
}

std::string last_figure(const RunView& run, std::string_view key) {
  const Curve* curve = run.history.curve(key);
  return curve != nullptr ? fmt::format("{:.4f}", curve->last()) : "";
}

Markup overview_table(std::span<const RunView> runs) {
  Markup rows;
  for (const RunView& run : runs) {
    const LogSummary& log = run.history.summary();
    const double tokens = static_cast<double>(log.last_step) * run.history.tokens_per_step();
    rows.add("<tr><td>{}<td>{}<td>{} of {}<td>{}<td>{}<td>{}<td>{}<td>{}<td>{:.0f}%<td>{}",
             keyed(run.colour, run.name),
             run.starts.empty() ? "" : format_short_count(run.starts.back().parameters), log.last_step,
             run.setting("steps"), format_short_count(std::llround(tokens)), last_figure(run, "loss"),
             last_figure(run, "val_loss"), format_count(std::llround(run.history.tokens_per_s())),
             format_seconds(log.run_seconds), 100 * log.goodput(), log.describe_events());
  }
  return Markup::format(
      "<table><tr><th>Run<th>Parameters<th>Step<th>Tokens<th>Loss<th>Validation<th>Tokens/s<th>Time"
      R"(<th title="The share of the time that went into steps that count">Goodput<th>Events{}</table>)",
      rows);
}

Markup settings_table(std::span<const RunView> runs, bool differing_only) {
  std::set<std::string> keys;
  Markup names;
  for (const RunView& run : runs) {
    names.add("<th>{}", keyed(run.colour, run.name));
    for (const auto& entry : run.settings) {
      const std::string& key = entry.first;
      const auto differs = [&](const RunView& other) { return other.setting(key) != run.setting(key); };
      if (!differing_only || std::ranges::any_of(runs, differs)) keys.insert(key);
    }
  }
  Markup rows;
  for (const std::string& key : keys) {
    rows.add("<tr><td>{}", key);
    for (const RunView& run : runs) rows.add("<td><code>{}</code>", run.setting(key));
  }
  return keys.empty() ? Markup() : Markup::format("<table><tr><th>Setting{}{}</table>", names, rows);
}

Markup memory_bar(const RunView& run) {
  if (run.starts.empty()) return {};
  Markup bar;
  Markup legend;
  int64_t total = 0;
  for (size_t index = 0; const auto& [part, bytes] : run.starts.back().memory) {
    const std::string colour = series_colour(index++);
    bar.add(R"(<span style="flex:{};background:{}"></span>)", bytes, colour);
    legend.add("{}&emsp;", keyed(colour, part + ' ' + format_bytes(bytes)));
    total += bytes;
  }
  return Markup::format(R"(<div class="bar">{}</div>{}in all {} a rank)", bar, legend, format_bytes(total));
}

// As it could be typed again.
std::string shell_line(const std::vector<std::string>& arguments) {
  std::string line = "gptsmith";
  for (const std::string& word : arguments) {
    const auto is_plain = [](unsigned char c) {
      return std::isalnum(c) != 0 || std::strchr("-_=+.,:/@%", c) != nullptr;
    };
    std::string quoted;
    for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
    line += !word.empty() && std::ranges::all_of(word, is_plain) ? ' ' + word : " '" + quoted + "'";
  }
  return line;
}

Markup starts_table(const RunView& run) {
  Markup rows;
  for (const StartRecord& start : std::span(run.starts).last(std::min<size_t>(run.starts.size(), 20))) {
    rows.add("<tr><td>{}<td>{}<td>{}<td>{}, ranks {}<td><code>{}</code><td><code>{}</code>", start.time,
             start.step, start.program, start.hardware, start.ranks, start.data_identity,
             shell_line(start.command));
  }
  return rows.empty()
             ? rows
             : Markup::format(
                   "<table><tr><th>Time<th>Step<th>Version<th>Hardware<th>Data<th>Command{}</table>", rows);
}

Markup events_table(const RunView& run) {
  Markup rows;
  for (const LogLine& event : run.history.events())
    rows.add("<tr><td>{}<td>{}<td>{}<td>{}", event.step, format_seconds(event.run_seconds), event.event,
             event.message);
  return rows.empty() ? rows
                      : Markup::format("<table><tr><th>Step<th>After<th>Event<th>Message{}</table>", rows);
}

Markup samples_table(const RunView& run) {
  Markup rows;
  for (const LogLine& sampling : run.history.samplings()) {
    rows.add("<tr><td>{}<td>", sampling.step);
    for (const std::string& sample : sampling.samples)
      rows.add("<pre><mark>{}</mark>{}</pre>", sampling.prompt, sample);
  }
  return rows.empty() ? rows : Markup::format("<table><tr><th>Step<th>Text{}</table>", rows);
}

}  // namespace

std::string report_page(std::vector<RunView> runs) {
  std::multiset<std::string> names;
  for (const RunView& run : runs) names.insert(run.name);
  std::string title;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (names.count(runs[i].name) > 1) runs[i].name = runs[i].folder.string();
    runs[i].colour = series_colour(i);
    title += (i > 0 ? ", " : "") + runs[i].name;
  }
  Markup page = Markup::format(
      R"(<title>{0}</title><h1>{0}</h1>{1}{2}<div class="pair">{3}</div>)", title, overview_table(runs),
      headed("Settings that differ", settings_table(runs, true)), curve_charts(runs));
  page.add("<details><summary>All settings</summary>{}</details>\n", settings_table(runs, false));
  for (const RunView& run : runs) {
    page.add("<h2>{}</h2>{}{}{}{}{}{}", keyed(run.colour, run.name),
             headed("Load of the experts", expert_load_table(run)), headed("Memory", memory_bar(run)),
             headed("Starts", starts_table(run)), headed("Restarts and guard events", events_table(run)),
             headed("Position embeddings", position_pictures(run)), headed("Samples", samples_table(run)));
  }
  return fmt::format("{}{}{}</html>\n", kPageStart, kPageHead, page.text());
}

bool is_report(const Path& file) {
  if (!is_file(file)) return false;
  std::string start(kPageStart.size(), '\0');
  File(file).read_some(start);
  return start == kPageStart;
}

}  // namespace gptsmith
