#include "io/files.h"

#include <unistd.h>

#include <algorithm>
#include <random>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "core/units.h"

namespace gptsmith {
namespace {

constexpr std::string_view kStagingMark = ".partial-";

// Hidden, and distinct for each process, even those of several hosts or containers that share a folder.
Path staging_name(const Path& target) {
  return fmt::format(".{}{}{}", target.filename().string(), kStagingMark, std::random_device()());
}

Path folder_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// Reports a failure under the name that the user knows.
File create_beside(const Path& target) {
  if (is_folder(target)) throw_file_error("write", target, EISDIR);
  if (::access(folder_of(target).c_str(), W_OK) != 0) throw_file_error("write", target, errno);
  File file(folder_of(target) / staging_name(target), File::Mode::create);
  file.lock(File::Lock::exclusive);
  return file;
}

bool may_be_leftover(const Path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') && name.find(kStagingMark) != std::string::npos;
}

void remove_quietly(const Path& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

// Whoever stages a file or a folder locks it, so one that can be locked has been abandoned.
void clear_staged(const Path& folder, const Path& target) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (!is_staged_name(entry.path(), target)) continue;
    try {
      const File::Mode mode = entry.is_directory(ignored) ? File::Mode::folder : File::Mode::modify;
      if (entry.is_symlink(ignored) || File(entry.path(), mode).lock(File::Lock::exclusive) == true)
        remove_quietly(entry.path());
    } catch (const Error&) {
      continue;  // It is another user's, or has just gone.
    }
  }
}

}  // namespace

std::string read_file(const Path& path, int64_t limit) {
  File file(path);
  const auto check = [&](int64_t bytes) {
    if (bytes <= limit) return;
    throw InputError("{} is larger than {}, the limit for such a file", path.string(), format_bytes(limit));
  };
  check(file.size());
  std::string contents;
  contents.reserve(static_cast<size_t>(file.size()));
  std::vector<char> chunk(64 * kKiB);
  while (const size_t count = file.read_some(chunk)) {
    contents.append(chunk.data(), count);
    check(std::ssize(contents));
  }
  return contents;
}

void read_lines(const Path& path, int64_t limit, const std::function<void(const std::string&)>& visit) {
  if (!is_file(path)) return;
  File file(path);
  std::vector<char> chunk(64 * kKiB);
  std::string line;
  int64_t number = 1;
  while (const size_t count = file.read_some(chunk)) {
    for (std::string_view rest(chunk.data(), count); !rest.empty();) {
      const size_t end = rest.find('\n');
      line += rest.substr(0, end);
      if (std::ssize(line) > limit)
        throw InputError("{}, line {} is longer than {}, the limit", path.string(), number,
                         format_bytes(limit));
      if (end == std::string_view::npos) break;
      visit(line);
      line.clear();
      ++number;
      rest.remove_prefix(end + 1);
    }
  }
}

void write_file(const Path& path, std::string_view contents) {
  StagedFile staged(path);
  staged.file().write(contents);
  staged.commit();
}

void write_link(const Path& link, const Path& target) {
  const Path staging = folder_of(link) / staging_name(link);
  if (::symlink(target.c_str(), staging.c_str()) != 0) throw_file_error("make the link", link, errno);
  try {
    rename_path(staging, link);
  } catch (const Error&) {
    remove_quietly(staging);
    throw;
  }
  sync_folder(folder_of(link));
}

StagedFile::StagedFile(Path target) : target_(std::move(target)), file_(create_beside(target_)) {}

StagedFile::~StagedFile() {
  if (!target_.empty()) remove_quietly(file_.path());
}

void StagedFile::commit() {
  file_.sync();
  rename_path(file_.path(), target_);
  sync_folder(folder_of(std::exchange(target_, {})));
}

StagedFolder::StagedFolder(const Path& target)
    : target_(target.has_filename() ? target : target.parent_path()) {
  require_vacant(target_);
  // An existing folder may be a mount point or someone's working directory, so it is filled, not replaced.
  const Path home = std::filesystem::exists(target_) ? target_ : folder_of(target_);
  staging_ = home / staging_name(target_);
  clear_leftovers(target_);
  clear_staged(target_, target_);
  remove_quietly(staging_);
  make_folder(home);
  if (::access(home.c_str(), W_OK) != 0) throw_file_error("write", target_, errno);
  make_folder(staging_);
  lock_.emplace(staging_, File::Mode::folder).lock(File::Lock::exclusive);
}

StagedFolder::~StagedFolder() { remove_quietly(staging_); }

void StagedFolder::commit() {
  sync_tree(staging_);
  require_vacant(target_);
  if (staging_.parent_path() == target_) {
    for (const Path& entry : list_folder(staging_)) rename_path(entry, target_ / entry.filename());
  } else {
    rename_path(staging_, target_);
  }
  sync_folder(staging_.parent_path());
}

void require_vacant(const Path& folder) {
  if (folder.empty()) throw InputError("the name of the output folder is empty");
  std::error_code ignored;
  if (!std::filesystem::exists(std::filesystem::symlink_status(folder, ignored))) return;
  if (is_folder(folder) && std::ranges::all_of(list_folder(folder), may_be_leftover)) {
    return;
  }
  throw InputError("{} already exists, and nothing is overwritten. Choose a new or empty folder",
                   folder.string());
}

void require_new_file(const Path& file) {
  std::error_code ignored;
  if (!file.has_filename()) throw InputError("'{}' is not the name of a file", file.string());
  if (std::filesystem::exists(std::filesystem::symlink_status(file, ignored))) {
    throw InputError("{} already exists, and nothing is overwritten. Choose a new file name", file.string());
  }
  if (file.has_parent_path()) make_folder(file.parent_path());
  clear_leftovers(file);
}

bool is_staged_name(const Path& path, const Path& target) {
  const std::string name = path.filename().string();
  const std::string start = fmt::format(".{}{}", target.filename().string(), kStagingMark);
  return name.starts_with(start) && name.size() > start.size() &&
         name.find_first_not_of("0123456789", start.size()) == std::string::npos;
}

void clear_leftovers(const Path& target) { clear_staged(folder_of(target), target); }

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

bool stays_inside(const Path& name) {
  return !name.empty() && name.is_relative() && std::find(name.begin(), name.end(), "..") == name.end();
}

std::vector<Path> list_folder(const Path& folder) {
  std::vector<Path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error); !error && next != end(next);
       next.increment(error)) {
    entries.push_back(next->path());
  }
  if (error) throw_file_error("list", folder, error.value());
  std::ranges::sort(entries);
  return entries;
}

void make_folder(const Path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw_file_error("make the folder", folder, error.value());
}

void rename_path(const Path& from, const Path& to) {
  std::error_code error;
  std::filesystem::rename(from, to, error);
  if (error) throw_file_error("write", to, error.value());
}

void link_or_copy(const Path& from, const Path& to) {
  std::error_code error;
  std::filesystem::create_hard_link(from, to, error);
  if (error) std::filesystem::copy_file(from, to, error);
  if (error) throw_file_error("write", to, error.value());
}

void remove_path(const Path& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  if (error) throw_file_error("remove", path, error.value());
}

void sync_folder(const Path& folder) { File(folder, File::Mode::folder).sync(); }

void sync_tree(const Path& folder) {
  for (const Path& entry : list_folder(folder)) {
    const std::filesystem::file_status status = std::filesystem::symlink_status(entry);
    if (std::filesystem::is_directory(status)) sync_tree(entry);
    if (std::filesystem::is_regular_file(status)) File(entry).sync();
  }
  sync_folder(folder);
}

}  // namespace gptsmith
