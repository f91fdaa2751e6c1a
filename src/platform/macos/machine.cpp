#include "platform/machine.h"

#include <mach/mach.h>
#include <sys/resource.h>
#include <sys/sysctl.h>

#include <array>

namespace gptsmith {
namespace {

// 0 if the system has no such value. The narrower ones fill its low bytes.
int64_t system_number(const char* name) {
  int64_t value = 0;
  size_t bytes = sizeof value;
  return sysctlbyname(name, &value, &bytes, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

// Only the performance cores: a task that lands on an efficiency core would keep all the others waiting.
int available_cores(const std::filesystem::path& /*root*/) {
  const auto fastest = static_cast<int>(system_number("hw.perflevel0.logicalcpu"));
  return fastest > 0 ? fastest : installed_processors();
}

// All but what is wired, compressed, or in use by programs. Cached files make way.
int64_t available_memory(const std::filesystem::path& /*root*/) {
  const int64_t installed = system_number("hw.memsize");
  vm_statistics64_data_t pages = {};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (host_statistics64(mach_host_self(), HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
      KERN_SUCCESS) {
    return installed;
  }
  const int64_t taken = int64_t{pages.internal_page_count} - pages.purgeable_count + pages.wire_count +
                        pages.compressor_page_count;
  return installed - taken * system_number("hw.pagesize");
}

int64_t peak_resident_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;  // In bytes, where Linux counts KiB.
}

std::string processor_name() {
  std::array<char, 256> name{};
  size_t bytes = name.size() - 1;
  const bool is_known = sysctlbyname("machdep.cpu.brand_string", name.data(), &bytes, nullptr, 0) == 0;
  return is_known ? name.data() : "unknown processor";
}

bool may_use(Extension extension) {
  if (extension == Extension::arm_dot) return system_number("hw.optional.arm.FEAT_DotProd") != 0;
  if (extension == Extension::arm_bf16) return system_number("hw.optional.arm.FEAT_BF16") != 0;
  return extension == Extension::arm_i8mm && system_number("hw.optional.arm.FEAT_I8MM") != 0;
}

void prefer_huge_pages(void* /*start*/, size_t /*bytes*/) {}

}  // namespace gptsmith
