#include "corpus/unfinished_folder.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "core/error.h"
#include "io/files.h"
#include "io/json.h"

namespace gptsmith {
namespace {

// Raise this when the division of inputs into batches changes.
constexpr int64_t kProgressVersion = 3;
constexpr std::string_view kProgressFile = "progress.json";
constexpr std::string_view kLockFile = "prepare.lock";

Json writer_to_json(const ShardWriter::State& state) {
  return {{"count", state.tokens}, {"xxh3", state.checksums}};
}

ShardWriter::State writer_from_json(const JsonValue& value) {
  ShardWriter::State state{.tokens = value["count"].integer(0, INT64_MAX)};
  for (const JsonValue& checksum : value["xxh3"].elements()) state.checksums.push_back(checksum.text());
  return state;
}

PrepareProgress progress_from_json(const JsonValue& root) {
  PrepareProgress progress{.input = root["input"].integer(0, INT64_MAX),
                           .batch = root["batch"].integer(),
                           .input_checksum = root["input_xxh3"].text(),
                           .documents = root["documents"].integer(),
                           .log = ReadingLog::from_json(root["reading"]),
                           .tokens = writer_from_json(root["tokens"]),
                           .marks = writer_from_json(root["marks"])};
  const int64_t total = progress.tokens.tokens;
  for (const JsonValue& start : root["source_starts"].elements())
    progress.source_starts.push_back(start.integer(0, total));
  if (!root.has("val_ranges")) return progress;
  progress.val_ranges.emplace();
  for (const JsonValue& range : root["val_ranges"].elements())
    progress.val_ranges->push_back({range["start"].integer(0, total), range["end"].integer(0, total)});
  return progress;
}

}  // namespace

void UnfinishedFolder::require_usable(const Path& data) {
  if (is_file(data / kUnfinishedFolder / kLockFile)) return;
  if (is_file(data / kManifestFile))
    throw InputError("{} already holds prepared data. Choose another [[out]], or delete it", data.string());
  // An interruption can come between the making of the folder and of its lock.
  const bool is_bare = is_folder(data / kUnfinishedFolder) && list_folder(data).size() == 1;
  require_vacant(is_bare ? data / kUnfinishedFolder : data);
}

UnfinishedFolder::UnfinishedFolder(const Path& data, std::string job)
    : data_(data),
      path_(data / kUnfinishedFolder),
      job_(std::move(job)),
      made_data_folder_(!is_folder(data)) {
  require_usable(data);
  make_folder(path_);
  lock_.emplace(path_ / kLockFile, File::Mode::append);
  if (!lock_->try_lock())
    throw InputError("another `prepare` is writing {}. Wait for it, or choose another [[out]]",
                     data.string());
  std::optional<JsonValue> root;
  if (is_file(path_ / kProgressFile))
    root = JsonValue::read(path_ / kProgressFile, {.bytes = kGiB, .values = 50 * kMiB});
  if (root && root->format_version(kProgressVersion) < kProgressVersion) {
    notice("an earlier gptsmith left {} unfinished, so it is made again from the start", data.string());
    remove_path(path_ / kProgressFile);
    root.reset();
  }
  if (!root) {
    if (is_file(data / kManifestFile)) {
      remove();
      require_usable(data);
    }
    for (const Path& stale : list_folder(path_))
      if (stale != lock_->path()) remove_path(stale);
    return;
  }
  if ((*root)["job"].text() != job_) {
    throw InputError(
        "{} holds an unfinished `prepare` of other inputs or settings, or an input has changed since. "
        "Repeat that command, or delete the folder to start again",
        data.string());
  }
  earlier_ = progress_from_json(*root);
  is_worth_keeping_ = true;
}

UnfinishedFolder::~UnfinishedFolder() {
  if (is_worth_keeping_) return;
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  if (made_data_folder_) std::filesystem::remove(data_, ignored);
}

void UnfinishedFolder::save(const PrepareProgress& progress) {
  Json root = {{"version", kProgressVersion},
               {"job", job_},
               {"input", progress.input},
               {"batch", progress.batch},
               {"input_xxh3", progress.input_checksum},
               {"documents", progress.documents},
               {"reading", progress.log.to_json()},
               {"source_starts", progress.source_starts},
               {"tokens", writer_to_json(progress.tokens)},
               {"marks", writer_to_json(progress.marks)}};
  if (progress.val_ranges) {
    Json& ranges = root["val_ranges"] = Json::array();
    for (const TokenRange& range : *progress.val_ranges)
      ranges.push_back({{"start", range.start}, {"end", range.end}});
  }
  write_file(path_ / kProgressFile, json_text(root, true));
  is_worth_keeping_ = true;
}

void UnfinishedFolder::remove() {
  // Whatever was being staged when an earlier attempt was cut off has been written since.
  const std::vector<Path> entries = list_folder(data_);
  for (const Path& entry : entries) {
    const auto is_staged_for = [&](const Path& target) { return is_staged_name(entry, target); };
    if (entry.filename().native().starts_with('.') && std::ranges::any_of(entries, is_staged_for))
      remove_path(entry);
  }
  remove_path(path_ / kProgressFile);
  remove_path(path_);
}

}  // namespace gptsmith
