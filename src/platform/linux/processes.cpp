#include "platform/processes.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>

namespace gptsmith {

std::filesystem::path own_path() {
  static constexpr char kInside = 0;
  Dl_info info = {};
  void* object = nullptr;
  dladdr1(&kInside, &info, &object, RTLD_DL_LINKMAP);
  const std::string name = object != nullptr ? static_cast<link_map*>(object)->l_name : "";
  // The program's own entry has no name.
  return name.empty() ? std::filesystem::read_symlink("/proc/self/exe")
                      : std::filesystem::weakly_canonical(name);
}

std::filesystem::path program_of(pid_t process) {
  std::error_code ignored;
  return std::filesystem::read_symlink(fmt::format("/proc/{}/exe", process), ignored);
}

std::vector<std::string> arguments_of(pid_t process) {
  std::vector<std::string> words;
  std::ifstream command(fmt::format("/proc/{}/cmdline", process));
  for (std::string word; std::getline(command, word, '\0');) words.push_back(word);
  return words;
}

std::vector<pid_t> children_of(pid_t parent) {
  std::vector<pid_t> children;
  std::error_code ignored;
  for (const auto& process : std::filesystem::directory_iterator("/proc", ignored)) {
    // The line reads: pid (name, which may hold anything) state parent ...
    std::string line;
    if (!std::getline(std::ifstream(process.path() / "stat"), line) || line.find(')') == std::string::npos)
      continue;
    char state = 0;
    pid_t its_parent = 0;
    std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> its_parent;
    if (its_parent == parent) children.push_back(std::stoi(line));
  }
  return children;
}

char** environment_entries() { return environ; }

void end_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

ProcessorSet allowed_processors() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  ProcessorSet processors;
  for (size_t i = 0; i < processors.size(); ++i) processors[i] = CPU_ISSET(i, &allowed) != 0;
  return processors;
}

void take_processors_of(pid_t process) {
  cpu_set_t theirs;
  if (sched_getaffinity(process, sizeof theirs, &theirs) == 0) sched_setaffinity(0, sizeof theirs, &theirs);
}

std::string_view loopback_interface() { return "lo"; }

}  // namespace gptsmith
