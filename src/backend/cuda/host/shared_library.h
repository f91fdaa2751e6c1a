#pragma once

#include <string>

namespace gptsmith::cuda {

// One of NVIDIA's libraries, loaded when a GPU is opened. Linking to them would map a gigabyte into every
// run, and would keep the program from starting where one is missing. Once loaded, a library stays.
class SharedLibrary {
 public:
  // Looks where the system's loader does, then in the toolkit that built the program. Throws InputError.
  explicit SharedLibrary(std::string name);

  void* handle() const { return handle_; }
  void* find(const char* symbol) const;

 private:
  std::string name_;
  void* handle_;
};

// Declares a member that has the name and the type of a library's function and points to it.
// NOLINTBEGIN(bugprone-macro-parentheses): the name is being declared.
#define GPTSMITH_LIBRARY_FUNCTION(library, name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>((library).find(#name))
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace gptsmith::cuda
