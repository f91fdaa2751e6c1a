#include "cli/output.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <system_error>

#include "core/error.h"
#include "core/printable.h"
#include "platform/machine.h"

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

bool results_take_colour() {
  return isatty(STDOUT_FILENO) != 0 && environment("TERM") != "dumb" && environment("NO_COLOR").empty();
}

// Black on cream, yellow, orange and red, of the 256 colours. A line end stays outside the colour, which
// would otherwise fill the next line.
void print_shaded_result(std::string_view text, double depth) {
  constexpr std::array kBackgrounds = {230, 222, 214, 203};
  const auto level = static_cast<size_t>(std::floor(std::clamp(depth, 0.0, 1.0) * kBackgrounds.size()));
  if (level == 0 || !results_take_colour()) return print_result(text);
  const std::string start = fmt::format("\x1b[38;5;16;48;5;{}m", kBackgrounds.at(level - 1));
  std::string shown = start;
  for (const char c : printable(text)) shown += c == '\n' ? " \x1b[0m\n" + start : std::string(1, c);
  write_stdout(shown + "\x1b[0m");
}

}  // namespace gptsmith
