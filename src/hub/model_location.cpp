#include "hub/model_location.h"

#include <algorithm>
#include <charconv>
#include <thread>
#include <utility>

#include "core/error.h"
#include "hub/hub.h"
#include "io/files.h"

namespace gptsmith {
namespace {

constexpr int kMostLooks = 100;  // For a checkpoint of a run that keeps replacing it.

Path config_in(const Path& folder) {
  return folder / (is_file(folder / kAdapterConfigFile) ? kAdapterConfigFile : "config.json");
}

// Links are resolved once, so that all files come from one checkpoint even while the run goes on.
HeldCheckpoint hold_model_folder(const Path& folder) {
  if (is_run_folder(folder)) {
    const std::vector<HeldCheckpoint> checkpoints = hold_checkpoints(folder, 1);
    if (checkpoints.empty()) throw InputError("the run {} has not saved a checkpoint yet", folder.string());
    return checkpoints.back();
  }
  // As in RUN/best, RUN/best/ and RUN/best/ema.
  const bool is_linked =
      std::filesystem::is_symlink(folder) || std::filesystem::is_symlink(folder.parent_path());
  for (int look = 1;; ++look) {
    std::error_code error;
    const Path real = std::filesystem::canonical(folder, error);
    const bool is_average = is_file(real.parent_path() / "state.json");
    CheckpointHold hold = error ? nullptr : hold_checkpoint(is_average ? real.parent_path() : real);
    if (hold || !is_linked || look == kMostLooks)
      return {.folder = is_linked && !error ? real : folder, .hold = std::move(hold)};
  }
}

std::shared_ptr<HubRepository> open_hub_model(const std::string& name) {
  auto hub = std::make_shared<HubRepository>(name);
  try {
    if (hub->file("config.json") || hub->file("tokenizer.json") || hub->file(kAdapterConfigFile)) return hub;
  } catch (const InputError& error) {
    throw InputError("there is no folder {}, and {}", name, error.what());
  } catch (const Error& error) {
    const bool looks_local = !Path(name).has_parent_path() || is_folder(Path(name).parent_path());
    if (looks_local)
      throw InputError("there is no folder {}, and the hub did not answer: {}", name, error.what());
    throw;
  }
  throw InputError("there is no folder {}, and no model of that name on the hub", name);
}

}  // namespace

bool is_model_folder(const Path& folder) { return is_file(config_in(folder)); }

CheckpointHold hold_checkpoint(const Path& folder) {
  try {
    if (!is_file(config_in(folder))) return nullptr;
    auto file = std::make_shared<File>(config_in(folder));
    return file->lock(File::Lock::shared) != false && file->is_at(file->path()) ? file : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

std::optional<CheckpointHold> claim_checkpoint(const Path& folder) {
  try {
    auto file = std::make_shared<File>(config_in(folder), File::Mode::modify);  // As NFS needs for this lock.
    if (file->lock(File::Lock::exclusive) == false) return std::nullopt;
    return file;
  } catch (const Error&) {
    return nullptr;
  }
}

ModelLocation::ModelLocation(const std::string& model) : name_(model) {
  if (is_folder(model)) {
    HeldCheckpoint held = hold_model_folder(model);
    name_ = held.folder.string();
    hold_ = std::move(held.hold);
  } else if (is_file(model)) {
    throw InputError("{} is a file. Name the model's folder, which holds config.json and the weights", model);
  } else if (is_hub_name(model)) {
    hub_ = open_hub_model(model);
  } else {
    throw InputError(R"(there is no folder "{}". Name a model, checkpoint or run folder, or a hub model)",
                     model);
  }
}

std::optional<Path> ModelLocation::find(const std::string& file) const {
  if (hub_) return hub_->file(file);
  if (!stays_inside(file)) throw InputError(R"({} names a file outside itself: "{}")", name_, file);
  Path path = Path(name_) / file;
  return is_file(path) ? std::optional(std::move(path)) : std::nullopt;
}

Path ModelLocation::require(const std::string& file) const {
  if (std::optional<Path> path = find(file)) return *path;
  if (hub_ && hub_->is_offline()) {
    throw InputError("the cache has no {} of {}, and the hub is out of reach or HF_HUB_OFFLINE is set", file,
                     name_);
  }
  if (!hub_ && is_file(Path(name_) / "manifest.json"))
    throw InputError("{} is a data folder. Name a model, checkpoint or run folder, or a hub model", name_);
  throw InputError("{} has no {}", name_, file);
}

bool is_run_folder(const Path& folder) {
  return !is_model_folder(folder) && is_folder(folder / "checkpoints");
}

std::optional<Path> run_around(const Path& model) {
  Path folder = std::filesystem::weakly_canonical(model);
  if (folder.filename() == kBaseFolder && is_run_folder(folder.parent_path())) return folder.parent_path();
  if (is_file(folder.parent_path() / "state.json")) folder = folder.parent_path();
  folder = folder.parent_path();
  if (folder.filename() == "checkpoints" && is_run_folder(folder.parent_path())) return folder.parent_path();
  return std::nullopt;
}

Path checkpoint_folder(const Path& run, int64_t step) {
  return run / "checkpoints" / fmt::format("step-{:06}", step);
}

// A listing can miss both a checkpoint that comes and one that goes meanwhile, so then it is taken again.
std::vector<int64_t> checkpoint_steps(const Path& run) {
  std::vector<int64_t> steps;
  bool has_changed = is_folder(run / "checkpoints");
  for (int look = 0; look < kMostLooks && std::exchange(has_changed, false); ++look) {
    steps.clear();
    for (const Path& entry : list_folder(run / "checkpoints")) {
      const std::string name = entry.filename().string();
      const std::string digits = name.substr(name.find('-') + 1);
      int64_t step = -1;
      std::from_chars(digits.data(), std::to_address(digits.end()), step);
      if (step < 0 || checkpoint_folder(run, step).filename() != name) continue;
      if (is_folder(entry)) {
        steps.push_back(step);
      } else {
        std::error_code ignored;
        has_changed |= !std::filesystem::exists(std::filesystem::symlink_status(entry, ignored));
      }
    }
  }
  std::ranges::sort(steps);
  return steps;
}

std::vector<HeldCheckpoint> hold_checkpoints(const Path& run, size_t most) {
  for (int look = 1;; ++look) {
    std::vector<HeldCheckpoint> all;
    for (const int64_t step : checkpoint_steps(run)) all.push_back({step, checkpoint_folder(run, step)});
    bool has_missed = false;
    for (HeldCheckpoint& one : std::span(all).last(std::min(most, all.size()))) {
      one.hold = hold_checkpoint(one.folder);
      has_missed |= !one.hold && (is_file(config_in(one.folder)) || !is_folder(one.folder));
    }
    if (!has_missed || look == kMostLooks) return all;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace gptsmith
