// How a run starts: anew, by resuming, or by branching off another's checkpoint.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/run_folder.h"
#include "checkpoint/run_lock.h"
#include "formats/model_files.h"
#include "run/resolve.h"

namespace gptsmith {

// Every refusal is an InputError, and comes before open_folder(), which is the first to change the run.
class RunStart {
 public:
  // Finds the checkpoint to go on from.
  RunStart(RunRequest request, Communicator& communicator);

  // With the stored settings for those that were not given, and with absolute paths.
  const RunRequest& request() const { return request_; }

  const std::optional<Checkpoint>& checkpoint() const { return point_.checkpoint; }
  bool is_restart() const { return is_restart_; }
  const std::vector<std::string>& faults() const { return point_.faults; }  // Of checkpoints passed over.

  // The model to start from. A checkpoint stands in for it, so that the original need not be at hand.
  std::optional<ModelFiles> pretrained_model() const;
  // Throws InputError if the run has been learning from other weights under the same name.
  void check_teacher(const std::string& identity) const;
  // Whether no earlier start has scored DPO's reference.
  bool has_new_reference() const {
    return !stored_ || stored_->objective.reference != request_.objective.reference;
  }
  std::optional<ModelFiles> resumed_model() const;  // That of the checkpoint, if there is one.

  // Refuses data or settings that differ from the run's, unless allowed.
  void check(const RunConfig& config, const Mixture& data) const;

  // Rank 0 locks the folder until this object goes, records the settings, and sets bad checkpoints aside.
  void open_folder(std::string_view settings);
  // From then on, the run reaches its folder only through this.
  HeldFolder& folder() { return held_.value(); }
  // The model to start from, or the checkpoint to branch off, may now be rotated out by its own run.
  void release_source() { source_.reset(); }

 private:
  void hold_folder();
  void find_own_checkpoint();
  void find_branch_point(const std::string& source);
  void plan_decay();
  void adopt_stored_settings();
  void leave_old_device();
  void read_allowed_changes();
  void check_data(const Mixture& data) const;
  void check_settings(const RunRequest& settled) const;
  bool allows(std::string_view name) const;

  RunRequest request_;
  Communicator& communicator_;
  Path folder_;
  std::optional<HeldFolder> held_;
  std::optional<RunLock> lock_;
  std::optional<ModelLocation> source_;
  bool is_restart_ = false;
  bool is_branch_ = false;
  std::vector<std::string> allowed_;
  std::optional<RunRequest> stored_;
  ResumePoint point_;
};

}  // namespace gptsmith
