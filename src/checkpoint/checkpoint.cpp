#include "checkpoint/checkpoint.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "formats/save_model.h"
#include "io/checksum.h"
#include "io/files.h"

namespace gptsmith {
namespace {

// A new state has this name until checksums.json vouches for it.
constexpr std::string_view kNextStateFile = "state.next.json";

}  // namespace

KnownChecksums write_tensors(const Path& folder, const CheckpointContents& contents, int rank, int ranks,
                             const TensorOutlet& outlet) {
  const TrainingTensors& tensors = contents.tensors;
  KnownChecksums known;
  const std::string optimizer_file = optimizer_file_name(rank, ranks);
  known[optimizer_file] =
      write_optimizer_file(folder / optimizer_file, *tensors.table, tensors.optimizer, outlet);
  if (rank != 0) {
    File(folder / optimizer_file).sync();  // Rank 0 cannot flush another machine's cache.
    return known;
  }

  const auto write_model = [&](const Path& place, const Tensor& flat) {
    known[place / weights_file_of(tensors.table->config())] = save_model(
        folder / place, *tensors.table, flat, outlet,
        {.tokenizer = contents.tokenizer.get(), .dropout = contents.dropout, .base = contents.base});
  };
  write_model("", tensors.weights);
  if (tensors.average) {
    make_folder(folder / kAverageFolder);
    write_model(kAverageFolder, tensors.average);
  }
  return known;
}

void seal_checkpoint(const Path& folder, const CheckpointContents& contents, const KnownChecksums& known) {
  File(folder / kSettingsFile, File::Mode::create).write(contents.settings);
  File(folder / kStateFile, File::Mode::create).write(state_text(contents.state));
  const FolderChecksums checksums = measure_folder(folder, known);
  for (const auto& [name, hash] : known) {
    if (!checksums.contains(name))
      throw Error("rank 0 cannot see {}. All ranks must share the run's folder", name);
  }
  File(folder / kChecksumsFile, File::Mode::create).write(checksums_text(checksums));
  sync_tree(folder);
}

bool is_checkpoint_folder(const Path& folder) {
  return is_file(folder / kStateFile) || is_file(folder / kChecksumsFile);
}

Checkpoint::Checkpoint(Path folder) : folder_(std::move(folder)), checksums_(read_checksums(folder_)) {
  for (const std::string_view name : {kStateFile, kSettingsFile}) {
    if (!checksums_.contains(std::string(name))) throw InputError("{} has no {}", folder_.string(), name);
  }
  verify_files(folder_, {*checksums_.find(std::string(kSettingsFile))});
  try {
    read_state();
  } catch (const InputError&) {
    checksums_ = read_checksums(folder_);  // A live run may have amended it meanwhile.
    read_state();
  }
}

void Checkpoint::read_state() {
  const FileChecksum expected = checksums_[std::string(kStateFile)];
  for (const std::string_view name : {kNextStateFile, kStateFile}) {
    if (!is_file(folder_ / name)) continue;
    const std::string text = read_file(folder_ / name);
    if (checksum_of(text) != expected.xxh3) continue;
    state_ = parse_state(text, (folder_ / name).string());
    return;
  }
  verify_files(folder_, {{std::string(kStateFile), expected}});
  throw InputError("{} changed while it was read", (folder_ / kStateFile).string());
}

std::vector<Path> Checkpoint::files() const {
  std::vector<Path> names = {kChecksumsFile};
  if (is_file(folder_ / kNextStateFile)) names.emplace_back(kNextStateFile);
  for (const auto& [name, checksum] : checksums_) names.emplace_back(name);
  return names;
}

int64_t Checkpoint::bytes() const {
  int64_t total = 0;
  for (const auto& [name, checksum] : checksums_) total += checksum.bytes;
  return total;
}

std::vector<Path> Checkpoint::optimizer_files() const {
  std::vector<Path> paths;
  for (const auto& [name, checksum] : checksums_) {
    if (is_optimizer_file(name)) paths.push_back(folder_ / name);
  }
  return paths;
}

bool Checkpoint::has_optimizer() const { return std::ranges::any_of(optimizer_files(), is_file); }

bool Checkpoint::has_average() const {
  return checksums_.contains(Path(kAverageFolder) / kWeightsFile) ||
         checksums_.contains(Path(kAverageFolder) / kAdapterWeightsFile);
}

void Checkpoint::verify() const {
  FolderChecksums unread = checksums_;
  unread.erase(std::string(kStateFile));
  verify_files(folder_, unread);
}

void Checkpoint::verify_resumable() const {
  if (!has_optimizer()) throw InputError("{}", weights_only_explanation(folder_));
  verify();
}

void Checkpoint::load(Backend& backend, const TrainingTensors& tensors) const {
  model().load(backend, *tensors.table, tensors.weights);
  if (tensors.average) {
    const Path source = has_average() ? folder_ / kAverageFolder : folder_;
    ModelFiles(ModelLocation(source.string())).load(backend, *tensors.table, tensors.average);
  }
  load_optimizer_files(optimizer_files(), *tensors.table, tensors.optimizer, backend);
}

void Checkpoint::drop_optimizer() {
  if (std::erase_if(checksums_, [](const auto& entry) { return is_optimizer_file(entry.first); }) > 0) {
    write_file(folder_ / kChecksumsFile, checksums_text(checksums_));
  }
  for (const Path& path : list_folder(folder_)) {
    if (is_optimizer_file(path.filename().string()) || is_staged_name(path, kChecksumsFile))
      remove_path(path);
  }
}

void Checkpoint::amend(const RunState& state) {
  const Path next = folder_ / kNextStateFile;
  const auto settle = [&] {
    rename_path(next, folder_ / kStateFile);
    sync_folder(folder_);
  };
  FileChecksum& checksum = checksums_.at(std::string(kStateFile));
  if (is_file(next) && checksum_of_file(next) == checksum.xxh3) settle();
  clear_leftovers(next);
  clear_leftovers(folder_ / kChecksumsFile);

  const std::string text = state_text(state);
  write_file(next, text);
  checksum = {std::ssize(text), checksum_of(text)};
  write_file(folder_ / kChecksumsFile, checksums_text(checksums_));
  settle();
  state_ = state;
}

std::vector<Path> Checkpoint::strangers() const {
  std::vector<Path> entries = list_folder(folder_);
  if (has_average() && is_folder(folder_ / kAverageFolder))
    std::ranges::copy(list_folder(folder_ / kAverageFolder), std::back_inserter(entries));
  std::erase_if(entries, [&](const Path& entry) {
    const std::string name = entry.lexically_relative(folder_).string();
    return checksums_.contains(name) || name == kChecksumsFile || name == kNextStateFile ||
           (name == kAverageFolder && has_average()) || is_optimizer_file(name) ||
           is_staged_name(entry, kChecksumsFile) || is_staged_name(entry, kNextStateFile);
  });
  return entries;
}

std::string weights_only_explanation(const Path& folder) {
  return compose(
      "{0} holds weights only: its optimizer state is missing, so it cannot be resumed. To train on from its "
      "weights, start a new run with [[from={0}]]",
      folder.string());
}

}  // namespace gptsmith
