#include <nlohmann/json.hpp>

#include "checkpoint/run_folder.h"
#include "commands/commands.h"
#include "hub/hub.h"
#include "io/files.h"
#include "report/page.h"

namespace gptsmith {
namespace {

constexpr size_t kMostReportedRuns = 32;

// A folder stands for the runs in it and in its folders, and a checkpoint for its run.
std::vector<Path> runs_named_by(const Path& name) {
  if (is_file(name / kMetricsFile) || !is_folder(name)) return {name};
  if (is_model_folder(name)) return {run_around(name).value_or(name)};
  std::vector<Path> runs;
  namespace fs = std::filesystem;
  for (fs::recursive_directory_iterator entry(name, fs::directory_options::skip_permission_denied), end;
       entry != end; ++entry) {
    const bool is_run = is_file(entry->path() / kMetricsFile) && is_file(entry->path() / kSettingsFile);
    if (is_run) runs.push_back(entry->path());
    if (is_run || entry.depth() == 1) entry.disable_recursion_pending();
  }
  std::ranges::sort(runs);
  return runs.empty() ? std::vector{name} : runs;
}

// OWNER/NAME is a hub model, unless there is a folder OWNER.
bool is_lone_model(const std::vector<Path>& folders) {
  const Path& name = folders.front();
  if (folders.size() > 1 || is_file(name / kMetricsFile)) return false;
  return is_model_folder(name) ||
         (name.has_parent_path() && !is_folder(name.parent_path()) && is_hub_name(name.string()));
}

std::string page_of(const std::vector<Path>& folders, bool is_live) {
  if (is_lone_model(folders)) return model_page(ModelFiles(folders[0].string()));
  std::vector<RunView> runs;
  runs.reserve(folders.size());
  for (const Path& folder : folders) runs.emplace_back(folder, RunHistory(folder / kMetricsFile));
  return report_page(std::move(runs), is_live);
}

int run_report(Invocation& invocation) {
  std::vector<std::string> names;
  std::optional<std::string> out;
  SettingTable flags;
  flags.list("RUN", names, "Runs, a folder of runs, or a model; several runs are ranked and drawn together")
      .required();
  flags
      .text("out", out,
            "The page to write, or - for standard output; by default RUN/report.html, or report.html for "
            "several runs")
      .shown_as("FILE.html")
      .names_output(true);
  invocation.parse(flags);
  std::vector<Path> folders;
  for (const std::string& name : names) std::ranges::copy(runs_named_by(name), std::back_inserter(folders));
  if (folders.size() > kMostReportedRuns)
    throw InputError("a report takes at most {} runs, not {}", kMostReportedRuns, folders.size());

  if (out == "-") {
    if (invocation.wants_json())
      throw InputError("[[out=-]] and a result in JSON cannot share standard output. Name a file");
    invocation.print(page_of(folders, false));
    return 0;
  }
  const bool is_one_run = folders.size() == 1 && !is_lone_model(folders);
  const Path file = out ? Path(*out) : (is_one_run ? folders.front() : "") / kReportFile;
  const std::string page = page_of(folders, is_one_run && !out && is_live_report(file));
  if (!is_report(file)) require_new_file(file);
  clear_leftovers(file);
  write_file(file, page);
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
