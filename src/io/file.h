// An open file, with failures that name it and say what to do.
#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "core/integers.h"

namespace gptsmith {

using Path = std::filesystem::path;

// Throws for the system error `code`, met on trying to `action` ("write") the path. It is an InputError if
// the path is at fault (missing, forbidden, a folder) and an Error if the disk is (full, failing).
[[noreturn]] void throw_file_error(std::string_view action, const Path& path, int code);

class File {
 public:
  enum class Mode : uint8_t {
    read,
    create,  // For writing from the start. An existing file is emptied.
    append,  // For reading, and writing at the end. A missing file is made.
    folder,  // For sync() alone.
  };

  explicit File(Path path, Mode mode = Mode::read);
  ~File();
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;

  const Path& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  int64_t size() const;

  // Reads on from the last call, so it works on pipes. Returns 0 only at the end.
  size_t read_some(std::span<char> out);
  // Reads exactly `bytes`, or throws InputError if the file is too short. Threads may call it at once.
  void read_at(int64_t offset, void* target, int64_t bytes) const;

  void write(const void* source, int64_t bytes);
  void write(std::string_view text) { write(text.data(), std::ssize(text)); }
  void truncate(int64_t bytes);
  // Returns when all that was written to the file would survive a power cut.
  void sync();

  // Takes the file's exclusive lock, which ends with this object or the process. False if another holds it.
  // On a file system without locks it warns and returns true.
  bool try_lock();

 private:
  Path path_;
  int descriptor_ = -1;
};

}  // namespace gptsmith
