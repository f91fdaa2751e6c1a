// What each system does its own way with open files. Those that return an int fail as a system call does.
#pragma once

#include <sys/stat.h>

#include <filesystem>

namespace gptsmith {

// Returns once the file would survive a power cut.
int sync_to_disk(int descriptor);
// A hint that the disk may start on what has been written so far.
void start_writeback(int descriptor);

timespec modified_time(const struct stat& status);
timespec changed_time(const struct stat& status);

// A path that leads to an open folder wherever that is moved, for as long as its descriptor is open.
class FolderLink {
 public:
  explicit FolderLink(int descriptor);
  ~FolderLink();  // NOLINT(performance-trivially-destructible): macOS has something to remove.
  FolderLink(const FolderLink&) = delete;
  FolderLink& operator=(const FolderLink&) = delete;

  const std::filesystem::path& path() const { return path_; }
  // The folder's own path as it is now, or an empty one if it has none.
  std::filesystem::path target() const;
  // False if the folder has been removed. On macOS, path() catches up with a move only in this call.
  bool follow() const;
  // The descriptor, and so the same path, lead from now on to the folder that `other` has open.
  int redirect(int other);

 private:
  int descriptor_;
  std::filesystem::path path_;
};

}  // namespace gptsmith
