#include "corpus/inputs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <set>

#include "core/error.h"
#include "core/events.h"
#include "core/units.h"
#include "corpus/readers/string_helpers.h"
#include "data/manifest.h"
#include "hub/hub_dataset.h"
#include "io/byte_stream.h"
#include "io/checksum.h"
#include "io/files.h"
#include "io/path_pattern.h"
#include "platform/files.h"

namespace gptsmith {
namespace {

Input local_input(const Path& path, bool is_named) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) throw_file_error("read", path, errno);
  const bool is_stream = !S_ISREG(status.st_mode);
  if (!is_stream && access(path.c_str(), R_OK) != 0) throw_file_error("read", path, errno);
  const timespec modified = modified_time(status);
  return {.name = path.string(),
          .bytes = is_stream ? 0 : status.st_size,
          .version = is_stream ? "" : fmt::format("{}.{}", modified.tv_sec, modified.tv_nsec),
          .is_named = is_named,
          .is_stream = is_stream,
          .fetch = [path] { return path; }};
}

Input url_input(const std::string& url, const Path& downloads) {
  // The query may hold a secret, and hides the extension.
  const std::string name = url.substr(0, url.find_first_of("?#"));
  const auto fetch = [=] {
    Path target = downloads / checksum_of(url);
    make_folder(downloads);
    if (is_file(target)) return target;
    http_download({.url = url, .target = target, .label = "downloading"});
    if (lower_case(without_blanks(ByteStream::open(target).peek(256))).starts_with("<!doctype html"))
      warn("{} is a web page. If it shows a file, use the address of the raw file", name);
    return target;
  };
  return {.name = name, .version = checksum_of(url), .is_named = true, .fetch = fetch};
}

void add_hub_inputs(const std::string& name, std::vector<Input>& inputs) {
  const auto dataset = std::make_shared<HubDataset>(name);
  const size_t before = inputs.size();
  for (const HubDataset::Entry& entry : dataset->list()) {
    inputs.push_back({.name = dataset->full_name(entry),
                      .bytes = entry.bytes,
                      .version = entry.hash,
                      .is_named = name.ends_with('/' + entry.path),
                      .fetch = [dataset, entry] { return dataset->fetch(entry); }});
  }
  const std::span<const Input> added = std::span(inputs).subspan(before);
  if (added.size() > 1)
    notice("{} has {} files, of {} in all", name, added.size(), format_bytes(stored_bytes_of(added)));
}

class FolderWalk {
 public:
  FolderWalk(const Path& excluded, std::vector<Input>& inputs) : inputs_(&inputs) {
    if (is_folder(excluded)) visited_.insert(std::filesystem::canonical(excluded));
  }

  // Adds the files under `root` whose paths from there match `pattern`.
  void add(const Path& root, const PathPattern& pattern) {
    std::vector<Path> left{""};
    while (!left.empty()) {
      const Path relative = std::move(left.back());
      left.pop_back();
      const Path path = relative.empty() ? (root.empty() ? "." : root) : root / relative;
      if (!is_folder(path)) {
        if (pattern.selects(relative)) add_file(path);
        continue;
      }
      if (!relative.empty() && is_file(path / kManifestFile) && is_file(path / "tokenizer.json")) {
        notice("skipping {}, which is a data folder", path.string());
        continue;
      }
      // A link may lead back to a folder that was seen.
      if (!pattern.may_select_within(relative) || !visited_.insert(std::filesystem::canonical(path)).second)
        continue;
      const std::vector<Path> entries = list_folder(path);
      for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry)
        if (!entry->filename().string().starts_with('.')) left.push_back(relative / entry->filename());
    }
  }

 private:
  void add_file(const Path& path) {
    if (!is_file(path)) return notice("skipping {}, which is not a regular file", path.string());
    Input input = local_input(path, false);
    if (input.bytes > 0) inputs_->push_back(std::move(input));
  }

  std::vector<Input>* inputs_;
  std::set<Path> visited_;
};

void add_local_inputs(const std::string& name, const Path& excluded, std::vector<Input>& inputs) {
  const size_t before = inputs.size();
  if (is_folder(name)) {
    FolderWalk(excluded, inputs).add(name, PathPattern(""));
    if (inputs.size() == before) throw InputError("the folder {} holds no files, or only empty ones", name);
  } else if (access(name.c_str(), F_OK) != 0 && has_wildcard(name)) {
    const auto [root, pattern] = split_at_wildcard(name);
    if (root.empty() || is_folder(root)) FolderWalk(excluded, inputs).add(root, PathPattern(pattern));
    if (inputs.size() == before) throw InputError("no file matches {}", name);
  } else {
    const Input& input = inputs.emplace_back(local_input(name, true));
    if (input.bytes == 0 && !input.is_stream) throw InputError("{} is empty", name);
  }
}

}  // namespace

std::vector<Input> expand_inputs(std::span<const std::string> names, const InputPlaces& places) {
  if (std::count(names.begin(), names.end(), "-") > 1)
    throw InputError("standard input (-) can be read only once");
  std::vector<Input> inputs;
  for (const std::string& name : names) {
    const size_t before = inputs.size();
    if (name == "-") {
      inputs.push_back(
          {.name = "standard input", .is_named = true, .is_stream = true, .fetch = [] { return "-"; }});
    } else if (is_url(name)) {
      inputs.push_back(url_input(name, places.downloads));
    } else if (name.starts_with("hf://")) {
      add_hub_inputs(name, inputs);
    } else {
      add_local_inputs(name, places.excluded, inputs);
    }
    for (Input& input : std::span(inputs).subspan(before)) input.argument = &name - names.data();
  }
  return inputs;
}

TemporaryInputs::TemporaryInputs(const std::string& name) {
  if (is_url(name)) {
    std::string folder = (std::filesystem::temp_directory_path() / "gptsmith-XXXXXX").string();
    if (mkdtemp(folder.data()) == nullptr) throw_file_error("make", folder, errno);
    downloads_ = folder;
  }
  inputs = expand_inputs({&name, 1}, {.downloads = downloads_});
}

TemporaryInputs::~TemporaryInputs() {
  std::error_code ignored;
  if (!downloads_.empty()) std::filesystem::remove_all(downloads_, ignored);
}

int64_t stored_bytes_of(std::span<const Input> inputs) {
  int64_t total = 0;
  for (const Input& input : inputs) {
    if (input.bytes == 0) return 0;
    total += input.bytes;
  }
  return total;
}

}  // namespace gptsmith
