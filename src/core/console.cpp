#include "core/console.h"

#include <cstdio>

#include "core/terminal.h"
#include "core/utf8.h"

namespace gptsmith {

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    const char32_t code = character.code_point;
    const bool is_control = (code < 0x20 && code != '\n' && code != '\t') || (code >= 0x7F && code < 0xA0);
    const std::string_view bytes = text.substr(0, character.length);
    if (character.valid() && !is_control) {
      shown += bytes;
    } else {
      for (const char byte : bytes) shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
    text.remove_prefix(character.length);
  }
  return shown;
}

void print_message(std::string_view line) {
  // On a terminal, it takes the place of any status lines.
  const std::string shown = (is_live_terminal() ? "\x1b[J" : "") + printable(line) + '\n';
  // A message that cannot be written is no reason to end a run.
  static_cast<void>(std::fwrite(shown.data(), 1, shown.size(), stderr));
}

}  // namespace gptsmith
