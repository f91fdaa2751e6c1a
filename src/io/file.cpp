#include "io/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "core/error.h"
#include "core/events.h"
#include "platform/files.h"

namespace gptsmith {
namespace {

int open_flags(File::Mode mode) {
  if (mode == File::Mode::create) return O_WRONLY | O_CREAT | O_TRUNC;
  if (mode == File::Mode::append) return O_RDWR | O_CREAT | O_APPEND;
  if (mode == File::Mode::modify) return O_RDWR;
  return mode == File::Mode::folder ? O_RDONLY | O_DIRECTORY : O_RDONLY;
}

// Repeats a system call that a signal interrupted.
template <typename Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// A process may have been started with its standard streams closed. A file that took one's number would
// receive what is printed.
int open_in(int folder, const char* name, File::Mode mode) {
  const int opened =
      uninterrupted([&] { return ::openat(folder, name, open_flags(mode) | O_CLOEXEC, 0666); });
  constexpr int kStandardStreams = 3;
  if (opened < 0 || opened >= kStandardStreams) return opened;
  const int moved = ::fcntl(opened, F_DUPFD_CLOEXEC, kStandardStreams);
  ::close(opened);
  return moved;
}

}  // namespace

void throw_file_error(std::string_view action, const Path& path, int code) {
  const std::string message =
      fmt::format("cannot {} {}: {}", action, path.string(), std::generic_category().message(code));
  switch (code) {
    case ENOSPC:
    case EDQUOT:
      throw Error("{}. Free some space on that disk, then repeat the command", message);
    case EFBIG:
      throw Error("{}. Raise the limit (ulimit -f) or use another disk, then repeat the command", message);
    case ENOENT:
    case ENOTDIR:
    case EISDIR:
    case EEXIST:
    case EACCES:
    case EPERM:
    case EROFS:
    case ELOOP:
    case ENAMETOOLONG:
      throw InputError("{}", message);
    default:
      throw Error("{}", message);
  }
}

File::File(Path path, Mode mode)
    : path_(std::move(path)), descriptor_(open_in(AT_FDCWD, path_.c_str(), mode)) {
  const bool writes = mode != Mode::read && mode != Mode::folder;
  if (descriptor_ < 0) throw_file_error(writes ? "write" : "read", path_, errno);
}

File::File(const File& folder, const std::string& name)
    : path_(folder.path_ / name), descriptor_(open_in(folder.descriptor_, name.c_str(), Mode::read)) {
  if (descriptor_ < 0) throw_file_error("read", path_, errno);
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

int64_t File::size() const {
  struct stat status = {};
  if (::fstat(descriptor_, &status) != 0) throw_file_error("read", path_, errno);
  if (S_ISDIR(status.st_mode)) throw_file_error("read", path_, EISDIR);
  return status.st_size;
}

FileStamp File::stamp() const {
  struct stat status = {};
  if (::fstat(descriptor_, &status) != 0) throw_file_error("read", path_, errno);
  const auto nanoseconds = [](const timespec& time) {
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
  };
  return {.device = static_cast<uint64_t>(status.st_dev),
          .inode = status.st_ino,
          .bytes = status.st_size,
          .modified_ns = nanoseconds(modified_time(status)),
          .changed_ns = nanoseconds(changed_time(status)),
          .is_removed = status.st_nlink == 0};
}

bool File::is_at(const Path& path) const {
  struct stat own = {};
  struct stat named = {};
  return ::fstat(descriptor_, &own) == 0 && ::stat(path.c_str(), &named) == 0 && own.st_dev == named.st_dev &&
         own.st_ino == named.st_ino;
}

size_t File::read_some(std::span<char> out) {
  const ssize_t count = uninterrupted([&] { return ::read(descriptor_, out.data(), out.size()); });
  if (count < 0) throw_file_error("read", path_, errno);
  return static_cast<size_t>(count);
}

void File::read_at(int64_t offset, void* target, int64_t bytes) const {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = uninterrupted([&] {
      return ::pread(descriptor_, static_cast<char*>(target) + done, static_cast<size_t>(bytes - done),
                     offset + done);
    });
    if (count < 0) throw_file_error("read", path_, errno);
    if (count == 0) {
      throw InputError("{} is cut short: it has {} bytes and needs at least {}", path_.string(), size(),
                       offset + bytes);
    }
    done += count;
  }
}

void File::write(const void* source, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t count = uninterrupted([&] {
      return ::write(descriptor_, static_cast<const char*>(source) + done, static_cast<size_t>(bytes - done));
    });
    if (count < 0) throw_file_error("write", path_, errno);
    done += count;
  }
}

void File::truncate(int64_t bytes) {
  if (uninterrupted([&] { return ::ftruncate(descriptor_, bytes); }) != 0) {
    throw_file_error("write", path_, errno);
  }
}

void File::sync() {
  // EINVAL is how a file system says that it has no such thing as syncing this file.
  if (uninterrupted([&] { return sync_to_disk(descriptor_); }) != 0 && errno != EINVAL) {
    throw_file_error("write", path_, errno);
  }
}

std::optional<bool> File::lock(Lock kind) {
  const int operation = (kind == Lock::shared ? LOCK_SH : LOCK_EX) | LOCK_NB;
  if (uninterrupted([&] { return ::flock(descriptor_, operation); }) == 0) return true;
  return errno == EWOULDBLOCK ? std::optional(false) : std::nullopt;
}

bool File::try_lock() {
  const std::optional<bool> is_taken = lock(Lock::exclusive);
  if (!is_taken)
    warn("cannot lock {} on this file system, so make sure that no other process uses it", path_.string());
  return is_taken.value_or(true);
}

}  // namespace gptsmith
