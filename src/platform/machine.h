// What this process may use of the machine.
#pragma once

#include <filesystem>
#include <string>

#include "core/integers.h"

namespace gptsmith {

// On Linux both honour the limits of the process's control group (version 1 or 2) and of every group above
// it, and /proc and /sys are looked up under `root`.
int available_cores(const std::filesystem::path& root = "/");
int64_t available_memory(const std::filesystem::path& root = "/");

// The host's logical processors, whatever this process may use of them.
int installed_processors();

std::string processor_name();

// Instructions that only the operating system can vouch for.
enum class Extension : uint8_t { arm_dot, arm_bf16, arm_i8mm, amx };
// For AMX, this asks the system to save the process's tile registers.
bool may_use(Extension extension);

// A hint, for anonymous memory that is aligned to kHugePage.
constexpr int64_t kHugePage = 2 * kMiB;
void prefer_huge_pages(void* start, size_t bytes);

// The most physical memory that this process has held so far, in bytes.
int64_t peak_resident_memory();

// The value of an environment variable, or "" if it is not set.
std::string environment(const char* name);

}  // namespace gptsmith
