// What is the same on every system.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "platform/machine.h"

namespace gptsmith {

int installed_processors() { return static_cast<int>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L)); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace gptsmith
