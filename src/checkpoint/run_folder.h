// The folder of a run. Wherever a crash stops a change to it, each checkpoints/step-* folder is whole: one
// gets that name only when it is durable, and loses it before any of it is removed.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/retention.h"
#include "ops/collectives.h"

namespace gptsmith {

constexpr std::string_view kMetricsFile = "metrics.jsonl";

// Whether a run has started in the folder, even if it has saved nothing yet.
bool holds_run(const Path& folder);

// Throws InputError if a run started there would mix with, or overwrite, what is there.
void require_room_for_run(const Path& folder);

// What to tell the user, if the run did save and now has no checkpoint at all: a copy was cut short, or a
// disk is not mounted.
std::optional<std::string> lost_checkpoints(const Path& run);

// Makes the folder if need be, and keeps other trainers out of it for as long as the result lives. Throws
// InputError if one is there already.
File lock_run(const Path& folder);

constexpr int64_t kAnyBatch = std::numeric_limits<int64_t>::max();

struct ResumePoint {
  std::optional<Checkpoint> checkpoint;
  std::vector<std::string> faults;  // What is wrong with each newer one, newest first.
};

// The newest checkpoint that verifies, has optimizer state and has not passed `batch`. It changes nothing.
ResumePoint find_resume_point(const Path& run, int64_t batch = kAnyBatch);
// The same for all ranks. Rank 0 alone reads the files.
ResumePoint find_resume_point(Communicator& communicator, const Path& run, int64_t batch = kAnyBatch);

// For the one process that holds the lock.
class RunFolder {
 public:
  explicit RunFolder(Path path) : path_(std::move(path)) {}

  const Path& path() const { return path_; }

  // Records the settings, and clears away what a crash left.
  void open(std::string_view settings) const;
  // Makes another run's checkpoint this one's too, by hard links where it can.
  void adopt(const Checkpoint& checkpoint) const;

  // Where a checkpoint is written. Each step has a name of its own, because on NFS another host may still
  // take the last one for the folder that has since been committed.
  Path staging(int64_t step) const;
  void clear_staging(int64_t step) const;  // Leaves it empty.
  // Turns the sealed staging folder into the checkpoint of `step`, which must be the newest.
  void commit(int64_t step) const;

  // Points RUN/latest, RUN/best and RUN/ema where they belong.
  void point_links() const;
  // The same, and then removes the checkpoints that are not kept.
  void tidy(const Retention& retention) const;

  // Both take away the checkpoints after `step`, newest first. The second keeps them, in RUN/set-aside.
  void remove_after(int64_t step) const;
  void set_aside_after(int64_t step) const;

 private:
  void set_aside(const Path& folder) const;
  void remove_checkpoint(const Path& folder) const;
  void point_links(const std::vector<Checkpoint>& checkpoints) const;
  void point_link(std::string_view name, const std::optional<Path>& target) const;

  Path path_;
};

}  // namespace gptsmith
