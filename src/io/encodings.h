// Telling how text is encoded, and converting it to UTF-8.
#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace gptsmith {

constexpr std::string_view kUtf8ByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

// The lengths of the longest prefixes that are ASCII, and whole, valid UTF-8.
size_t ascii_length(std::string_view bytes);
size_t valid_utf8_length(std::string_view bytes);

// `bytes` with each broken sequence replaced by U+FFFD.
std::string repair_utf8(std::string_view bytes);

// The iconv name of UTF-16 or UTF-32 if a file's first bytes show either, by a mark or by their zeros.
std::string_view wide_encoding_of(std::string_view start);

// What a file with these first bytes is ("a PDF file"), if it is plainly not text. Otherwise empty.
std::string_view binary_kind_of(std::string_view start);

// Whether the bytes above 127 lie as Western accents and quotation marks do: few, and not forming UTF-8.
// Cyrillic, Greek and East Asian code pages have long runs of them.
bool looks_like_windows_1252(std::string_view bytes);

class Transcoder {
 public:
  // Throws InputError if iconv does not know the encoding.
  explicit Transcoder(const std::string& encoding);

  struct Result {
    size_t consumed = 0;
    bool is_invalid = false;  // Otherwise what is left, if anything, is the start of a character.
  };
  Result append_utf8(std::string_view bytes, std::string& text);

 private:
  std::unique_ptr<void, int (*)(void*)> state_;
};

}  // namespace gptsmith
