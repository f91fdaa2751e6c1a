#pragma once

#include <sys/mman.h>

#include <memory>
#include <new>
#include <type_traits>

#include "core/integers.h"
#include "platform/machine.h"

namespace gptsmith {

// A fixed array of plain values that start as zero bytes, for reading at random. A large one asks for huge
// pages: with ordinary ones nearly every read would miss the TLB, and each 4 KiB would cost a page fault.
template <typename T>
class LookupTable {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit LookupTable(size_t size) : size_(size) {
    if (size == 0) return;
    const auto needed = static_cast<int64_t>(size * sizeof(T));
    const bool is_large = needed >= kHugePage / 4;
    const size_t used = is_large ? round_up(needed, kHugePage) : needed;
    size_t mapped = is_large ? used + kHugePage : used;  // With room to align.
    void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();
    mapping_ = {start, Unmap{mapped}};
    if (is_large) prefer_huge_pages(std::align(kHugePage, used, start, mapped), used);
    values_ = static_cast<T*>(start);
  }

  size_t size() const { return size_; }
  T* data() { return values_; }
  T& operator[](size_t index) { return values_[index]; }
  const T& operator[](size_t index) const { return values_[index]; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* start) const { munmap(start, bytes); }
  };

  size_t size_;
  std::unique_ptr<void, Unmap> mapping_;
  T* values_ = nullptr;
};

}  // namespace gptsmith
