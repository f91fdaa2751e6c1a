#include "io/mapped_file.h"

#include <sys/mman.h>

#include <cerrno>
#include <utility>

namespace gptsmith {

MappedFile::MappedFile(const File& file) : size_(static_cast<size_t>(file.size())) {
  if (size_ == 0) return;
  address_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address_ == MAP_FAILED) throw_file_error("map", file.path(), errno);
}

MappedFile::~MappedFile() {
  if (address_ != nullptr) ::munmap(address_, size_);
}

MappedFile::MappedFile(MappedFile&& other) noexcept
    : address_(std::exchange(other.address_, nullptr)), size_(std::exchange(other.size_, 0)) {}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(address_, other.address_);
  std::swap(size_, other.size_);
  return *this;
}

}  // namespace gptsmith
