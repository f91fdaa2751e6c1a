// Whole files and folders. What is written here appears complete or not at all, and survives a power cut.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace gptsmith {

// The bytes of a file or pipe. Throws InputError if there are more than `limit`.
std::string read_file(const Path& path, int64_t limit = 256 * kMiB);

// Calls `visit` with each line that has its newline, without that. A missing file has none. Throws InputError
// as soon as a line is longer than `limit`.
void read_lines(const Path& path, int64_t limit, const std::function<void(const std::string&)>& visit);

// Makes or replaces the file, or the symbolic link. Its folder must exist.
void write_file(const Path& path, std::string_view contents);
void write_link(const Path& link, const Path& target);

// A file that is written beside its target and takes its place on commit(). Otherwise it is removed.
class StagedFile {
 public:
  explicit StagedFile(Path target);
  ~StagedFile();
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;

  File& file() { return file_; }
  void commit();

 private:
  Path target_;
  File file_;
};

// The same for a folder. The constructor calls require_vacant(target), makes missing parents and
// clears leftovers.
// Files put in path() need no syncing or staging of their own.
class StagedFolder {
 public:
  explicit StagedFolder(const Path& target);
  ~StagedFolder();
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;

  const Path& path() const { return staging_; }
  void commit();

 private:
  Path target_;
  Path staging_;
  std::optional<File> lock_;
};

// Throws InputError unless the path is missing or is a folder that holds nothing but leftovers.
void require_vacant(const Path& folder);
// Throws InputError if anything has that name. Makes missing parents, and clears its leftovers.
void require_new_file(const Path& file);

// Whether the path has a name under which a file or folder called `target` is staged.
bool is_staged_name(const Path& path, const Path& target);
// Removes what a process that was cut off had staged for `target`. What another is still writing stays.
void clear_leftovers(const Path& target);

// Both follow links, and are false for a path that cannot be reached.
bool is_file(const Path& path);
bool is_folder(const Path& path);

// Whether a name that came from a file or a server stays inside any folder that it is joined to.
bool stays_inside(const Path& name);

// The folder's entries, sorted by name.
std::vector<Path> list_folder(const Path& folder);

// The steps that the above are made of. Each throws as throw_file_error does.
void make_folder(const Path& folder);  // With missing parents. It may exist.
void rename_path(const Path& from, const Path& to);
void link_or_copy(const Path& from, const Path& to);  // A hard link, where there can be one.
void remove_path(const Path& path);                   // With all that is in it. It may be missing.
void sync_folder(const Path& folder);                 // Makes the names in it durable.
void sync_tree(const Path& folder);                   // Makes the names and all the contents durable.

}  // namespace gptsmith
