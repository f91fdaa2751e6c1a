// This process, and those around it.
#pragma once

#include <sys/types.h>

#include <bitset>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace gptsmith {

// The file that holds this code: the program, or the shared library.
std::filesystem::path own_path();

// The file that a process runs, or an empty path if that cannot be known.
std::filesystem::path program_of(pid_t process);
std::vector<std::string> arguments_of(pid_t process);
std::vector<pid_t> children_of(pid_t parent);

// This process's, each as NAME=VALUE, ending with a null.
char** environment_entries();

// Asks to be killed when the parent ends. macOS has no way to.
void end_with_parent();

// macOS binds no process to processors, so there all are allowed and the second does nothing.
using ProcessorSet = std::bitset<1024>;
ProcessorSet allowed_processors();
void take_processors_of(pid_t process);

std::string_view loopback_interface();

}  // namespace gptsmith
