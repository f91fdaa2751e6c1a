#pragma once

#include "core/flags.h"
#include "io/text_file.h"

namespace gptsmith {

// The flags that the message about a file that is not UTF-8 speaks of.
inline void declare_encoding_flags(Flags& flags, TextOptions& options) {
  flags.text("encoding", options.encoding, "Such as windows-1251 or shift_jis (default: UTF-8 or UTF-16)")
      .shown_as("NAME");
  flags.toggle("replace-invalid", options.replace_invalid, "Replace bytes that are not text with U+FFFD");
}

}  // namespace gptsmith
