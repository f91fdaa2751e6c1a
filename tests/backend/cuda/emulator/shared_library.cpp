// Stands in for nvidia/shared_library.cpp. The libraries' functions are those that the test program exports.
#include "backend/cuda/host/shared_library.h"

#include <dlfcn.h>

#include "backend/cuda/emulator/emulator.h"
#include "core/error.h"

namespace gptsmith::cuda {

SharedLibrary::SharedLibrary(std::string name) : name_(std::move(name)), handle_(RTLD_DEFAULT) {
  if (emulator::machine().missing_libraries.contains(name_.substr(0, name_.find('.')))) {
    throw InputError("{} is missing", name_);
  }
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) throw Error("the emulator has no {}", symbol);
  return address;
}

}  // namespace gptsmith::cuda
