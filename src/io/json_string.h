#pragma once

#include <string>
#include <string_view>

namespace gptsmith {

// `text` as a JSON string, for code that writes JSON without building a tree.
inline std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const char byte : text) {
    if (byte == '"' || byte == '\\') result += '\\';
    if (static_cast<unsigned char>(byte) < ' ') {
      result.append(byte < 0x10 ? "\\u000" : "\\u001") += "0123456789abcdef"[byte & 0xF];
    } else {
      result += byte;
    }
  }
  result += '"';
  return result;
}

}  // namespace gptsmith
