#include "cli/output.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "core/error.h"
#include "core/printable.h"

namespace gptsmith {
namespace {

void write_stdout(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() || std::fflush(stdout) != 0) {
    throw Error("cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

}  // namespace

void print_result(std::string_view text) {
  if (text.empty()) return;
  if (isatty(STDOUT_FILENO) != 0) {
    write_stdout(printable(text));
  } else {
    write_stdout(text);
  }
}

}  // namespace gptsmith
