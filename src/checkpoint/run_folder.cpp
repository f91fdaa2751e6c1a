#include "checkpoint/run_folder.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/events.h"
#include "hub/model_location.h"
#include "io/files.h"
#include "io/json.h"

namespace gptsmith {
namespace {

constexpr std::string_view kCheckpointsFolder = "checkpoints";

std::vector<int64_t> steps_newest_first(const Path& run) {
  std::vector<int64_t> steps = checkpoint_steps(run);
  std::ranges::reverse(steps);
  return steps;
}

constexpr std::string_view kDoomedFolder = ".old.partial-removal";

// One whose state cannot be read is not ours to judge, so it is left out, and left alone.
void add_if_readable(const Path& run, int64_t step, std::vector<Saved>& saved) {
  try {
    const Checkpoint checkpoint(checkpoint_folder(run, step));
    saved.push_back(Saved::of(checkpoint.state(), checkpoint.has_optimizer(), checkpoint.has_average()));
    saved.back().step = step;
  } catch (const InputError& error) {
    warn("{}. That checkpoint stays until you remove it", error.what());
  }
}

bool is_unfinished_save(const Path& path) {
  const std::string name = path.filename().string();
  const size_t rest = name.find_first_not_of("0123456789", 1);
  return name.starts_with('.') && rest > 1 && rest < name.size() && name.substr(rest) == ".partial-save";
}

Path free_place(Path place) {
  while (std::filesystem::exists(std::filesystem::symlink_status(place))) place += "+";
  make_folder(place.parent_path());
  return place;
}

}  // namespace

bool holds_run(const Path& folder) {
  return is_run_folder(folder) && (is_file(folder / kSettingsFile) || !checkpoint_steps(folder).empty());
}

std::optional<std::string> lost_checkpoints(const Path& run) {
  std::error_code ignored;
  const Path latest = std::filesystem::read_symlink(run / "latest", ignored);
  if (latest.empty() || !checkpoint_steps(run).empty()) return std::nullopt;
  return fmt::format(
      "{} is missing, and so is every other checkpoint. Restore them, or remove the link {} to start again",
      (run / latest).string(), (run / "latest").string());
}

void require_room_for_run(const Path& folder) {
  if (holds_run(folder)) {
    throw InputError("{} already holds a run. Add [[resume]] to continue it, or choose another [[out]]",
                     folder.string());
  }
  if (folder.empty() || is_file(folder))
    throw InputError(R"([[out]]: "{}" is not a folder)", folder.string());
  const auto names = std::to_array<std::string_view>({kSettingsFile, kMetricsFile, "latest", "best",
                                                      kAverageFolder, "config.json", kAdapterConfigFile,
                                                      "manifest.json", kReportFile, kStartsFile});
  for (const std::string_view name : names) {
    if (!std::filesystem::exists(std::filesystem::symlink_status(folder / name))) continue;
    throw InputError("{} already exists, and nothing is overwritten. Choose another [[out]]",
                     (folder / name).string());
  }
}

ResumePoint find_resume_point(const Path& run, const Reach& reach) {
  ResumePoint point;
  for (const int64_t step : steps_newest_first(run)) {
    if (step > reach.step) continue;
    try {
      Checkpoint checkpoint(checkpoint_folder(run, step));
      if (checkpoint.state().data.batch > reach.batch) continue;
      if (checkpoint.state().step != step) {
        throw InputError("{} holds step {}", checkpoint.folder().string(), checkpoint.state().step);
      }
      checkpoint.verify_resumable();
      point.checkpoint = std::move(checkpoint);
      break;
    } catch (const NewerFormatError&) {
      throw;
    } catch (const Error& error) {
      point.faults.emplace_back(error.what());
    }
  }
  return point;
}

ResumePoint find_resume_point(Communicator& communicator, const Path& run, const Reach& reach) {
  ResumePoint point = communicator.rank() == 0 ? find_resume_point(run, reach) : ResumePoint();
  const std::string step =
      communicator.gather(point.checkpoint ? std::to_string(point.checkpoint->state().step) : "").front();
  if (communicator.rank() != 0 && !step.empty())
    point.checkpoint.emplace(checkpoint_folder(run, std::stoll(step)));
  return point;
}

void set_aside(const Path& run, const Path& path) {
  const Path within = path.lexically_relative(run / kCheckpointsFolder);
  const Path name = "set-aside" / (stays_inside(within) ? within : path.filename());
  Path place = free_place(run / name);
  std::error_code error;
  std::filesystem::rename(path, place, error);
  if (error == std::errc::cross_device_link) {  // checkpoints/ is a link to another disk.
    std::filesystem::remove(place.parent_path(), error);
    place = free_place(run / kCheckpointsFolder / name);
    rename_path(path, place);
  } else if (error) {
    throw_file_error("write", place, error.value());
  }
  warn("moved {} to {}", path.string(), place.string());
}

void RunFolder::open(std::string_view settings) const {
  make_folder(path_ / kCheckpointsFolder);
  for (const std::string_view name : std::to_array<std::string_view>(
           {kSettingsFile, kMetricsFile, kReportFile, "latest", "best", kAverageFolder})) {
    clear_leftovers(path_ / name);
  }
  for (const Path& entry : list_folder(path_ / kCheckpointsFolder)) {
    if (is_unfinished_save(entry) || entry.filename() == kDoomedFolder) remove_path(entry);
  }
  write_file(path_ / kSettingsFile, settings);
}

void RunFolder::adopt(const Checkpoint& checkpoint) {
  const int64_t step = checkpoint.state().step;
  clear_staging(step);
  for (const Path& name : checkpoint.files()) {
    const Path source = checkpoint.folder() / name;
    const Path target = staging(step) / name;
    make_folder(target.parent_path());
    link_or_copy(source, target);
  }
  sync_tree(staging(step));
  commit(step);
}

Path RunFolder::staging(int64_t step) const {
  return path_ / kCheckpointsFolder / fmt::format(".{}.partial-save", step);
}

void RunFolder::clear_staging(int64_t step) const {
  remove_path(staging(step));
  make_folder(staging(step));
}

void RunFolder::commit(int64_t step) {
  try {  // The log should not end before the checkpoint does.
    if (is_file(path_ / kMetricsFile)) File(path_ / kMetricsFile).sync();
  } catch (const Error& error) {
    warn("going on without a durable log: {}", error.what());
  }
  rename_path(staging(step), checkpoint_folder(path_, step));
  if (saved_) add_if_readable(path_, step, *saved_);
  sync_folder(path_ / kCheckpointsFolder);
}

void RunFolder::amend(const RunState& state) {
  saved_.reset();
  Checkpoint(checkpoint_folder(path_, state.step)).amend(state);
}

std::span<const Saved> RunFolder::saved() {
  // The user may have taken some away. It matters only for those that other rules than the milestones' keep.
  const auto is_missing = [&](std::optional<size_t> index) {
    return index && !is_folder(checkpoint_folder(path_, (*saved_)[*index].step));
  };
  for (size_t i = 0; saved_ && i < saved_->size(); ++i) {
    if (!(*saved_)[i].is_milestone && is_missing(i)) saved_.reset();
  }
  if (saved_ && (is_missing(best_of(*saved_)) || is_missing(last_healthy_of(*saved_)))) saved_.reset();
  if (!saved_) {
    std::vector<Saved> found;
    for (const int64_t step : checkpoint_steps(path_)) add_if_readable(path_, step, found);
    saved_ = std::move(found);
  }
  return *saved_;
}

void RunFolder::point_links() { point_links(saved()); }

void RunFolder::point_links(std::span<const Saved> saved) const {
  const auto place_of = [&](size_t index) { return checkpoint_folder("", saved[index].step); };
  const std::optional<size_t> best = best_of(saved);
  const bool has_average = !saved.empty() && saved.back().has_average;
  point_link("latest", saved.empty() ? std::nullopt : std::optional(place_of(saved.size() - 1)));
  point_link("best", best ? std::optional(place_of(*best)) : std::nullopt);
  point_link(kAverageFolder, has_average ? std::optional(Path("latest") / kAverageFolder) : std::nullopt);
}

void RunFolder::tidy(const Retention& retention) {
  const bool is_first_look = !saved_;
  point_links();
  const std::vector<Fate> fates = decide_fates(*saved_, retention);
  for (size_t i = fates.size(); i-- > 0;) {
    Saved& one = (*saved_)[i];
    // A crash may have left an optimizer file that its checkpoint no longer lists.
    const bool is_stripped = fates[i] == Fate::keep_weights && !one.has_optimizer && !is_first_look;
    if (fates[i] == Fate::keep || is_stripped) continue;
    const Path folder = checkpoint_folder(path_, one.step);
    const std::optional<CheckpointHold> claim = claim_checkpoint(folder);
    if (!claim) continue;
    if (fates[i] == Fate::keep_weights && is_folder(folder)) {
      Checkpoint(folder).drop_optimizer();
      one.has_optimizer = false;
    } else {
      remove_checkpoint(one.step);
      saved_->erase(saved_->begin() + static_cast<ptrdiff_t>(i));
    }
  }
}

void RunFolder::remove_after(int64_t step) {
  saved_.reset();
  if (step < 0) point_links({});  // A link that led nowhere would pass for a loss.
  for (const int64_t later : steps_newest_first(path_)) {
    if (later > step) remove_checkpoint(later);
  }
}

void RunFolder::set_aside_after(int64_t step) {
  saved_.reset();
  if (step < 0) point_links({});
  for (const int64_t later : steps_newest_first(path_)) {
    if (later > step) set_aside(path_, checkpoint_folder(path_, later));
  }
}

// What the user has put in it is kept. If it is a link to elsewhere, only the link goes.
void RunFolder::remove_checkpoint(int64_t step) const {
  const Path folder = checkpoint_folder(path_, step);
  if (!is_folder(folder)) return;
  if (!std::filesystem::is_symlink(folder)) {
    std::vector<Path> strangers;
    try {
      strangers = Checkpoint(folder).strangers();
    } catch (const InputError&) {
      return set_aside(path_, folder);
    }
    for (const Path& stranger : strangers) set_aside(path_, stranger);
  }
  const Path doomed = path_ / kCheckpointsFolder / kDoomedFolder;
  remove_path(doomed);
  rename_path(folder, doomed);
  sync_folder(doomed.parent_path());
  remove_path(doomed);
}

// No checkpoint is found by its link, so a run can do without them.
void RunFolder::point_link(std::string_view name, const std::optional<Path>& target) const {
  const Path link = path_ / name;
  std::error_code ignored;
  const bool is_link = std::filesystem::is_symlink(link, ignored);
  if (is_link && std::filesystem::read_symlink(link, ignored) == target) return;
  if (!target) {
    if (is_link) remove_path(link);
    return;
  }
  try {
    // It is the user's, or a copy of the run has turned the link into a folder.
    if (!is_link && std::filesystem::exists(link, ignored)) set_aside(path_, link);
    write_link(link, *target);
  } catch (const Error& error) {
    // Some file systems have no links.
    warn("{}. It should lead to {}", error.what(), target->string());
  }
}

}  // namespace gptsmith
