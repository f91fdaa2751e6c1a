#include "report/page.h"

#include <fmt/chrono.h>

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

constexpr std::string_view kRefresh = R"(<meta http-equiv="refresh" content="10">)";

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
.wide { overflow-x: auto }
.wide td { overflow-wrap: normal }
#runs td { white-space: nowrap }
#runs .differs { min-width: 13em; white-space: normal }
.setting { display: inline-block; margin: 1px 0; padding: 0 .3em; background: #8882; overflow-wrap: anywhere }
.command { min-width: 22em }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .4em; border-radius: 2px }
.load { width: 100% }
.load td { padding: .25em .2em; text-align: center; overflow-wrap: normal }
.bar { display: flex; height: 1.2em; margin-bottom: .4em }
</style>
)";

Markup headed(const std::string& heading, const Markup& body) {
  return body.empty() ? body : Markup::format("<h3>{}</h3>{}\n", heading, body);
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
  for (const std::string& word : arguments) line += ' ' + shell_word(word);
  return line;
}

Markup starts_table(const RunView& run) {
  Markup rows;
  for (const StartRecord& start : std::span(run.starts).last(std::min<size_t>(run.starts.size(), 20))) {
    rows.add("<tr><td>{}<td>{}<td>{}<td>{}, ranks {}<td><code>{}</code><td class=command><code>{}</code>",
             start.time, start.step, start.program, start.hardware, start.ranks, start.data_identity,
             shell_line(start.command));
  }
  return rows.empty() ? rows
                      : Markup::format(
                            "<div "
                            "class=wide><table><tr><th>Time<th>Step<th>Version<th>Hardware<th>Data<th>"
                            "Command{}</table></div>",
                            rows);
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

std::string whole_page(const Markup& body, bool is_live) {
  return fmt::format("{}{}{}{}</html>\n", kPageStart, is_live ? kRefresh : "", kPageHead, body.text());
}

bool starts_with(const Path& file, std::string_view text) {
  if (!is_file(file)) return false;
  std::string start(text.size(), '\0');
  File(file).read_some(start);
  return start == text;
}

}  // namespace

std::string report_page(std::vector<RunView> runs, bool is_live) {
  std::multiset<std::string> names;
  for (const RunView& run : runs) names.insert(run.name);
  std::string title;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (names.count(runs[i].name) > 1) runs[i].name = runs[i].folder.string();
    runs[i].colour = series_colour(i);
    title += (i > 0 ? ", " : "") + runs[i].name;
  }
  Markup page = Markup::format("<title>{0}</title><h1>{0}</h1>",
                               runs.size() > 4 ? fmt::format("{} runs", runs.size()) : title);
  if (is_live)
    page.add("<p>The run was still going at {} UTC. This page reloads itself.</p>",
             fmt::format("{:%F %T}", fmt::gmtime(std::time(nullptr))));
  page.add(R"({}<div class="pair">{}</div><details><summary>All settings</summary>{}</details>)",
           overview(runs), curve_charts(runs), settings_table(runs));
  for (const RunView& run : runs) {
    page.add("<h2>{}</h2>{}{}{}{}{}{}", keyed(run.colour, run.name),
             headed("Load of the experts", expert_load_table(run)), headed("Memory", memory_bar(run)),
             headed("Starts", starts_table(run)), headed("Restarts and guard events", events_table(run)),
             headed("Position embeddings", position_pictures(run)), headed("Samples", samples_table(run)));
  }
  return whole_page(page, is_live);
}

std::string model_page(const ModelFiles& model) {
  return whole_page(
      Markup::format(
          "<title>{0}</title><h1>{0}</h1><p>{1}</p><p>This is a model, and not a run, so it has no curves. "
          "<code>gptsmith inspect</code> shows its tensors.</p>{2}",
          model.location().name(), describe_model(model.config()),
          headed("Position embeddings", position_pictures(model))),
      false);
}

bool is_report(const Path& file) { return starts_with(file, kPageStart); }

bool is_live_report(const Path& file) {
  return starts_with(file, fmt::format("{}{}", kPageStart, kRefresh)) &&
         std::filesystem::file_time_type::clock::now() -
                 std::filesystem::last_write_time(file.parent_path() / kMetricsFile) <
             std::chrono::minutes(1);
}

}  // namespace gptsmith
