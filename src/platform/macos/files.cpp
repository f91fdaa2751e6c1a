#include "platform/files.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "core/error.h"

namespace gptsmith {
namespace {

namespace fs = std::filesystem;

// No reader finds the link missing.
int point(const fs::path& link, const fs::path& folder) {
  const std::string next = link.string() + ".new";
  unlink(next.c_str());
  return symlink(folder.c_str(), next.c_str()) == 0 ? rename(next.c_str(), link.c_str()) : -1;
}

bool is_at(int descriptor, const fs::path& path) {
  struct stat own = {};
  struct stat named = {};
  return fstat(descriptor, &own) == 0 && stat(path.c_str(), &named) == 0 && own.st_dev == named.st_dev &&
         own.st_ino == named.st_ino;
}

}  // namespace

// fsync alone leaves the data in the drive's cache. Network file systems lack the stronger call.
int sync_to_disk(int descriptor) { return fcntl(descriptor, F_FULLFSYNC) == 0 ? 0 : fsync(descriptor); }
void start_writeback(int /*descriptor*/) {}

timespec modified_time(const struct stat& status) { return status.st_mtimespec; }
timespec changed_time(const struct stat& status) { return status.st_ctimespec; }

// /dev/fd cannot be gone through as a folder, and /.vol is understood only at the start of a path. So the
// path is a symbolic link to the folder's present name, in the user's temporary folder.
FolderLink::FolderLink(int descriptor)
    : descriptor_(descriptor),
      path_(fs::temp_directory_path() / fmt::format("gptsmith-{}-{}", getpid(), descriptor) / ".") {
  if (point(path_.parent_path(), target()) != 0)
    throw Error("cannot make the link {}; set TMPDIR to a folder of yours", path_.parent_path().string());
}

FolderLink::~FolderLink() { unlink(path_.parent_path().c_str()); }

fs::path FolderLink::target() const {
  std::array<char, MAXPATHLEN> name{};
  return fcntl(descriptor_, F_GETPATH, name.data()) == 0 ? name.data() : "";
}

// A folder that has gone leaves no link, so that nothing is written to one that takes its name.
bool FolderLink::follow() const {
  if (is_at(descriptor_, path_)) return true;
  const fs::path name = target();
  if (is_at(descriptor_, name)) return point(path_.parent_path(), name) == 0;
  unlink(path_.parent_path().c_str());
  return false;
}

int FolderLink::redirect(int other) {
  if (dup2(other, descriptor_) < 0 || fcntl(descriptor_, F_SETFD, FD_CLOEXEC) < 0) return -1;
  return point(path_.parent_path(), target());
}

}  // namespace gptsmith
