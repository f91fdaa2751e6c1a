#include "cli/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "platform/machine.h"

namespace gptsmith {

bool is_live_terminal() { return ::isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb"; }

int64_t terminal_columns() {
  winsize size = {};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

bool terminal_has_unicode() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string locale = environment(name);
    if (!locale.empty()) return locale.ends_with("-8") || locale.ends_with("utf8");
  }
  return false;
}

std::string accented(std::string_view text) {
  return environment("NO_COLOR").empty() ? fmt::format("\x1b[36m{}\x1b[0m", text) : std::string(text);
}

std::string progress_bar(double fraction, int64_t cells) {
  const auto full = static_cast<size_t>(std::clamp(fraction, 0.0, 1.0) * static_cast<double>(cells));
  return accented(fmt::format("{:.<{}}", std::string(full, '='), cells));
}

void show_status(std::span<const std::string> lines) {
  std::string text = "\r\x1b[J";
  for (size_t i = 0; i < lines.size(); ++i) text += (i > 0 ? "\n" : "") + lines[i];
  if (lines.size() > 1) text += fmt::format("\x1b[{}A", lines.size() - 1);
  text += '\r';
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

}  // namespace gptsmith
