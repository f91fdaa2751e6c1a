#include "platform/processes.h"

#include <crt_externs.h>
#include <dlfcn.h>
#include <libproc.h>
#include <mach-o/loader.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <sstream>

namespace gptsmith {

std::filesystem::path own_path() {
  static constexpr char kInside = 0;
  Dl_info info = {};
  dladdr(&kInside, &info);
  // The program's name may be relative to a working folder that has since changed.
  const bool is_program = static_cast<const mach_header*>(info.dli_fbase)->filetype == MH_EXECUTE;
  return is_program ? program_of(getpid()) : std::filesystem::weakly_canonical(info.dli_fname);
}

std::filesystem::path program_of(pid_t process) {
  std::array<char, PROC_PIDPATHINFO_MAXSIZE> path{};
  return proc_pidpath(process, path.data(), path.size()) > 0 ? path.data() : "";
}

// The system gives their count, the program's path, zeros, the arguments and then the environment.
std::vector<std::string> arguments_of(pid_t process) {
  std::array<int, 3> name = {CTL_KERN, KERN_PROCARGS2, process};
  std::string bytes(sysconf(_SC_ARG_MAX), '\0');
  size_t size = bytes.size();
  int count = 0;
  if (sysctl(name.data(), name.size(), bytes.data(), &size, nullptr, 0) != 0 || size < sizeof count)
    return {};
  std::memcpy(&count, bytes.data(), sizeof count);
  const size_t first = std::min(size, bytes.find_first_not_of('\0', bytes.find('\0', sizeof count)));
  std::istringstream rest(bytes.substr(first, size - first));
  std::vector<std::string> words;
  for (std::string word; std::ssize(words) < count && std::getline(rest, word, '\0');) words.push_back(word);
  return words;
}

std::vector<pid_t> children_of(pid_t parent) {
  constexpr int kMostChildren = 4096;
  std::vector<pid_t> children(kMostChildren);
  const int count = proc_listchildpids(parent, children.data(), kMostChildren * sizeof(pid_t));
  children.resize(std::clamp(count, 0, kMostChildren));
  return children;
}

char** environment_entries() { return *_NSGetEnviron(); }

void end_with_parent() {}

ProcessorSet allowed_processors() { return ProcessorSet().set(); }
void take_processors_of(pid_t /*process*/) {}

std::string_view loopback_interface() { return "lo0"; }

}  // namespace gptsmith
