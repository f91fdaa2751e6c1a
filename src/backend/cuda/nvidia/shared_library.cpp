#include "backend/cuda/host/shared_library.h"

#include <dlfcn.h>

#include "core/error.h"

namespace gptsmith::cuda {

SharedLibrary::SharedLibrary(std::string name)
    : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_LAZY)) {
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
  handle_ = dlopen((GPTSMITH_CUDA_LIBRARY_DIR "/" + name_).c_str(), RTLD_LAZY);
  if (handle_ == nullptr) throw InputError("{}; install it, or add its folder to LD_LIBRARY_PATH", reason);
}

void* SharedLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) throw InputError("{} has no {}; install a newer version", name_, symbol);
  return address;
}

}  // namespace gptsmith::cuda
