// Where the files of a MODEL argument are.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/file.h"

namespace gptsmith {

class HubRepository;

constexpr const char* kAdapterConfigFile = "adapter_config.json";

// In a run or beside adapters: their base, or a link to it.
constexpr const char* kBaseFolder = "base";

// Whether a folder holds a model, or adapters for one.
bool is_model_folder(const Path& folder);

// While a reader has one, the run that saved a checkpoint does not rotate it out. It is a shared lock on the
// checkpoint's config.json or adapter_config.json, where the file system has locks.
using CheckpointHold = std::shared_ptr<const File>;
// Null if the checkpoint is going or has gone.
CheckpointHold hold_checkpoint(const Path& folder);
// For the run. Nothing if a reader holds the checkpoint. Otherwise none can while the result lives.
std::optional<CheckpointHold> claim_checkpoint(const Path& folder);

class ModelLocation {
 public:
  // `model` is a folder (a run stands for its latest checkpoint) or else a hub name. Throws InputError if it
  // is neither. A checkpoint is held for as long as this or a copy lives.
  explicit ModelLocation(const std::string& model);

  // The file of that name, downloaded if need be. Empty if there is none.
  std::optional<Path> find(const std::string& file) const;
  // The same, but throws InputError if there is none.
  Path require(const std::string& file) const;

  const std::string& name() const { return name_; }  // The folder or the hub name, for messages.
  bool is_on_hub() const { return hub_ != nullptr; }

 private:
  std::string name_;
  std::shared_ptr<HubRepository> hub_;
  CheckpointHold hold_;
};

// A run keeps each checkpoint in RUN/checkpoints/step-NNNNNN.
bool is_run_folder(const Path& folder);
// The run that holds this checkpoint, average or base, if any does.
std::optional<Path> run_around(const Path& model);
Path checkpoint_folder(const Path& run, int64_t step);
std::vector<int64_t> checkpoint_steps(const Path& run);  // Ascending.

struct HeldCheckpoint {
  int64_t step = 0;
  Path folder;
  CheckpointHold hold;
};
// A run's checkpoints, ascending. The `most` newest are held, unless they are too damaged for that.
std::vector<HeldCheckpoint> hold_checkpoints(const Path& run, size_t most);

}  // namespace gptsmith
