#include "backend/cpu/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

#include "core/error.h"
#include "platform/machine.h"

namespace gptsmith::cpu {

// A column of a matrix crosses a small page with every row, and each crossing would miss the TLB.
DeviceMemory allocate_pages(int64_t bytes) {
  const auto wanted = static_cast<size_t>(std::max<int64_t>(bytes, 1));
  const size_t mapped = wanted + kHugePage;  // The slack is never touched, so it takes no memory.
  void* mapping = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw Error("cannot allocate {} bytes of memory", bytes);

  void* aligned = mapping;
  size_t space = mapped;
  std::align(kHugePage, wanted, aligned, space);
  prefer_huge_pages(aligned, wanted);
  return {static_cast<std::byte*>(aligned), [mapping, mapped](std::byte*) { munmap(mapping, mapped); }};
}

}  // namespace gptsmith::cpu
