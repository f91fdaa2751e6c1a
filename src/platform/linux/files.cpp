#include "platform/files.h"

#include <fcntl.h>
#include <unistd.h>

namespace gptsmith {

int sync_to_disk(int descriptor) { return fsync(descriptor); }
void start_writeback(int descriptor) { sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE); }

timespec modified_time(const struct stat& status) { return status.st_mtim; }
timespec changed_time(const struct stat& status) { return status.st_ctim; }

FolderLink::FolderLink(int descriptor)
    : descriptor_(descriptor), path_("/proc/self/fd/" + std::to_string(descriptor) + "/.") {}

FolderLink::~FolderLink() = default;

std::filesystem::path FolderLink::target() const {
  std::error_code ignored;
  return std::filesystem::canonical(path_, ignored);
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes what the path means.
bool FolderLink::follow() const {
  struct stat status = {};
  return fstat(descriptor_, &status) != 0 || status.st_nlink > 0;
}

int FolderLink::redirect(int other) { return dup3(other, descriptor_, O_CLOEXEC); }

}  // namespace gptsmith
