#include <nlohmann/json.hpp>

#include "checkpoint/run_folder.h"
#include "commands/commands.h"
#include "io/files.h"
#include "report/page.h"

namespace gptsmith {
namespace {

constexpr size_t kMostReportedRuns = 32;

int run_report(Invocation& invocation) {
  std::vector<std::string> folders;
  std::optional<std::string> out;
  SettingTable flags;
  flags.list("RUN", folders, "The runs' folders; several are drawn over each other").required();
  flags
      .text("out", out,
            "The page to write, or - for standard output; by default RUN/report.html, or report.html for "
            "several runs")
      .shown_as("FILE.html")
      .names_output(true);
  invocation.parse(flags);
  if (folders.size() > kMostReportedRuns)
    throw InputError("a report takes at most {} runs, not {}", kMostReportedRuns, folders.size());

  std::vector<RunView> runs;
  runs.reserve(folders.size());
  for (const Path folder : folders) runs.emplace_back(folder, RunHistory(folder / kMetricsFile));
  if (out == "-") {
    if (invocation.wants_json())
      throw InputError("[[out=-]] and a result in JSON cannot share standard output. Name a file");
    invocation.print(report_page(std::move(runs)));
    return 0;
  }
  const Path file = out ? Path(*out) : Path(runs.size() == 1 ? folders.front() : "") / kReportFile;
  if (!is_report(file)) require_new_file(file);
  clear_leftovers(file);
  write_file(file, report_page(std::move(runs)));
  if (invocation.wants_json()) {
    invocation.print_json({{"report", file.string()}, {"runs", folders.size()}});
  } else {
    invocation.print(file.string() + '\n');
  }
  return 0;
}

}  // namespace

Command report_command() {
  return {.name = "report",
          .summary = "Draw one run, or several, on a page that works offline",
          .example = "gptsmith report runs/adamw runs/muon --out compared.html",
          .run = run_report};
}

}  // namespace gptsmith
