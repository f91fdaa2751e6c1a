// One checkpoint: a Hugging Face model folder, or a PEFT folder, that also holds everything else a run needs
// to go on. docs/checkpoints.md lists its files.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "checkpoint/run_state.h"
#include "formats/model_files.h"
#include "formats/optimizer_files.h"
#include "io/folder_checksums.h"

namespace gptsmith {

constexpr std::string_view kSettingsFile = "config.toml";
constexpr std::string_view kStateFile = "state.json";
constexpr std::string_view kAverageFolder = "ema";

// One rank's view of a run's tensors. Flat buffers are laid out by `table`.
struct TrainingTensors {
  const ParameterTable* table = nullptr;
  Tensor weights;
  Tensor average;                     // Optional.
  std::vector<StateRange> optimizer;  // No two ranks save the same element.
};

struct CheckpointContents {
  TrainingTensors tensors;
  RunState state;
  std::string settings;                        // The text of config.toml.
  std::shared_ptr<const Tokenizer> tokenizer;  // Optional.
  double dropout = 0;
  BaseModel base;  // Under LoRA.
};

// Hashes by path within the checkpoint.
using KnownChecksums = std::map<std::string, std::string>;

// Writing has two stages. Every rank writes its share of the tensors into one folder, rank 0 the models too.
KnownChecksums write_tensors(const Path& folder, const CheckpointContents& contents, int rank, int ranks,
                             const TensorOutlet& outlet);
// Then rank 0 adds the rest and makes it all durable. This reads no tensor.
void seal_checkpoint(const Path& folder, const CheckpointContents& contents, const KnownChecksums& known);

// Whether the folder is meant as a checkpoint, be it sound or not.
bool is_checkpoint_folder(const Path& folder);

std::string weights_only_explanation(const Path& folder);

class Checkpoint {
 public:
  // Reads and checks the state and the settings alone. Throws InputError if they are damaged.
  explicit Checkpoint(Path folder);

  const Path& folder() const { return folder_; }
  const RunState& state() const { return state_; }
  Path settings_file() const { return folder_ / kSettingsFile; }
  std::vector<Path> files() const;  // Within the folder.
  int64_t bytes() const;
  bool has_optimizer() const;
  bool has_average() const;

  // Reads every file. Throws InputError, naming the first that is missing or damaged.
  void verify() const;
  // The same, and explains that a checkpoint without optimizer state cannot be resumed.
  void verify_resumable() const;

  ModelFiles model() const { return ModelFiles(ModelLocation(folder_.string())); }

  // The caller refreshes any low-precision copies. An average that the checkpoint lacks starts as the
  // weights.
  void load(Backend& backend, const TrainingTensors& tensors) const;

  // Leaves a sound checkpoint of weights only, even if interrupted.
  void drop_optimizer();
  // Replaces state.json. If that is interrupted, the checkpoint is sound and has one state or the other.
  void amend(const RunState& state);
  // Files and folders in it that it was not saved with.
  std::vector<Path> strangers() const;

 private:
  void read_state();
  std::vector<Path> optimizer_files() const;

  Path folder_;
  FolderChecksums checksums_;
  RunState state_;
};

}  // namespace gptsmith
