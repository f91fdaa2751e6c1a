#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "io/file.h"

namespace gptsmith {

// A whole file in the address space, read-only. Pages count towards the resident set once they are touched,
// so to pass over a large file in little memory, use File::read_at.
class MappedFile {
 public:
  explicit MappedFile(const File& file);
  explicit MappedFile(const Path& path) : MappedFile(File(path)) {}
  ~MappedFile();
  MappedFile(MappedFile&& other) noexcept;
  MappedFile& operator=(MappedFile&& other) noexcept;

  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(address_), size_}; }
  std::string_view text() const { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

}  // namespace gptsmith
