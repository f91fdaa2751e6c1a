#include "platform/machine.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace gptsmith {
namespace {

namespace fs = std::filesystem;

// The number that a file starts with. A limit of "max" or -1 gives none.
std::optional<int64_t> leading_number(const fs::path& path) {
  int64_t value = 0;
  if (std::ifstream(path) >> value && value >= 0) return value;
  return std::nullopt;
}

// The number on the line that starts with `key`.
std::optional<int64_t> keyed_number(const fs::path& path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::string word;
    int64_t value = 0;
    if (std::istringstream(line) >> word >> value && word == key) return value;
  }
  return std::nullopt;
}

// The folders of this process's group and its ancestors. Lines of /proc/self/cgroup read id:controllers:path,
// with no controllers in version 2.
std::vector<fs::path> control_groups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, group);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    folders.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

std::optional<int64_t> core_quota(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    quota = leading_number(group / "cpu.cfs_quota_us").value_or(0);
    period = leading_number(group / "cpu.cfs_period_us").value_or(0);
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return divide_up(quota, period);
}

// A group is charged for cached files too, but the kernel drops those before it kills anything.
std::optional<int64_t> memory_headroom(const fs::path& group) {
  const bool version2 = fs::exists(group / "memory.max");
  const auto limit = leading_number(group / (version2 ? "memory.max" : "memory.limit_in_bytes"));
  if (!limit) return std::nullopt;
  int64_t used = leading_number(group / (version2 ? "memory.current" : "memory.usage_in_bytes")).value_or(0);
  for (const std::string cache : {"active_file", "inactive_file"}) {
    used -= keyed_number(group / "memory.stat", version2 ? cache : "total_" + cache).value_or(0);
  }
  return std::max<int64_t>(0, *limit - std::max<int64_t>(0, used));
}

}  // namespace

int available_cores(const fs::path& root) {
  cpu_set_t allowed;
  int64_t cores = std::thread::hardware_concurrency();
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
  for (const fs::path& group : control_groups(root, "cpu")) {
    cores = std::min(cores, core_quota(group).value_or(cores));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t available_memory(const fs::path& root) {
  const auto available_kib = keyed_number(root / "proc/meminfo", "MemAvailable:");
  int64_t bytes = available_kib ? *available_kib * kKiB : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& group : control_groups(root, "memory")) {
    bytes = std::min(bytes, memory_headroom(group).value_or(bytes));
  }
  return bytes;
}

int64_t peak_resident_memory() {
  // getrusage alone would report the parent's peak if that was higher at the time of the fork.
  if (const auto kib = keyed_number("/proc/self/status", "VmHWM:")) return *kib * kKiB;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * kKiB;
}

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown processor";
}

bool may_use([[maybe_unused]] Extension extension) {
#if defined(__x86_64__)
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  if (extension == Extension::amx) return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#elif defined(__aarch64__)
  if (extension == Extension::arm_dot) return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  if (extension == Extension::arm_bf16) return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
  if (extension == Extension::arm_i8mm) return (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
#endif
  return false;
}

void prefer_huge_pages(void* start, size_t bytes) { madvise(start, bytes, MADV_HUGEPAGE); }

}  // namespace gptsmith
