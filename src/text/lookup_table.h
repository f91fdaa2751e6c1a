#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>

#include "core/integers.h"

namespace gptsmith {

// A fixed array of plain values, for reading at random. A large one asks for huge pages, since with ordinary
// ones nearly every read would miss the TLB.
template <typename T>
class LookupTable {
 public:
  explicit LookupTable(size_t size) : size_(size) {
    constexpr int64_t kHugePage = 2 * kMiB;
    const auto needed = static_cast<int64_t>(size * sizeof(T));
    const int64_t alignment = needed >= kHugePage / 2 ? kHugePage : 64;
    const int64_t bytes = round_up(needed + static_cast<int>(size == 0), alignment);
    values_.reset(static_cast<T*>(std::aligned_alloc(alignment, bytes)));
    if (!values_) throw std::bad_alloc();
    if (alignment == kHugePage) madvise(values_.get(), bytes, MADV_HUGEPAGE);
    std::uninitialized_value_construct_n(values_.get(), size);
  }

  size_t size() const { return size_; }
  T& operator[](size_t index) { return values_.get()[index]; }
  const T& operator[](size_t index) const { return values_.get()[index]; }

 private:
  size_t size_;
  std::unique_ptr<T, void (*)(void*)> values_{nullptr, std::free};
};

}  // namespace gptsmith
