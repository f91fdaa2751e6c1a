#include "platform/files.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include <array>

#include "core/error.h"

namespace gptsmith {
namespace {

namespace fs = std::filesystem;

// /.vol/DEVICE/INODE follows a folder on APFS and HFS+. On another file system only its present name is left.
fs::path lasting_name(int descriptor, const fs::path& present) {
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) return present;
  const fs::path by_number = fmt::format("/.vol/{}/{}", status.st_dev, status.st_ino);
  return access(by_number.c_str(), F_OK) == 0 ? by_number : present;
}

int point(const fs::path& link, const fs::path& folder) {
  unlink(link.c_str());
  return symlink(folder.c_str(), link.c_str());
}

}  // namespace

// fsync alone leaves the data in the drive's cache. Network file systems lack the stronger call.
int sync_to_disk(int descriptor) { return fcntl(descriptor, F_FULLFSYNC) == 0 ? 0 : fsync(descriptor); }
void start_writeback(int /*descriptor*/) {}

timespec modified_time(const struct stat& status) { return status.st_mtimespec; }
timespec changed_time(const struct stat& status) { return status.st_ctimespec; }

// /dev/fd cannot be gone through as a folder, so the path is a symbolic link in the user's temporary folder.
FolderLink::FolderLink(int descriptor)
    : descriptor_(descriptor),
      path_(fs::temp_directory_path() / fmt::format("gptsmith-{}-{}", getpid(), descriptor) / ".") {
  if (point(path_.parent_path(), lasting_name(descriptor_, target())) != 0)
    throw Error("cannot make the link {}; set TMPDIR to a folder of yours", path_.parent_path().string());
}

FolderLink::~FolderLink() { unlink(path_.parent_path().c_str()); }

fs::path FolderLink::target() const {
  std::array<char, MAXPATHLEN> name{};
  return fcntl(descriptor_, F_GETPATH, name.data()) == 0 ? name.data() : "";
}

int FolderLink::redirect(int other) {
  if (dup2(other, descriptor_) < 0 || fcntl(descriptor_, F_SETFD, FD_CLOEXEC) < 0) return -1;
  return point(path_.parent_path(), lasting_name(descriptor_, target()));
}

}  // namespace gptsmith
