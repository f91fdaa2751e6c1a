#include "io/encodings.h"

#include <iconv.h>
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <span>

#include "core/error.h"

namespace gptsmith {
namespace {

// ICU's candidates whose names do or do not start with UTF, by confidence from 100 down.
std::multimap<int, std::string, std::greater<>> detected_encodings(std::string_view bytes, bool unicode) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), bytes.data(), static_cast<int32_t>(bytes.size()), &status);
  int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  std::multimap<int, std::string, std::greater<>> found;
  for (const UCharsetMatch* match : std::span(matches, count))
    if (const std::string name = ucsdet_getName(match, &status); name.starts_with("UTF") == unicode)
      found.emplace(ucsdet_getConfidence(match, &status), name);
  return found;
}

}  // namespace

std::string unicode_encoding_of(std::string_view start) {
  UErrorCode status = U_ZERO_ERROR;
  const std::string mark(start.substr(0, 4));
  const char* marked =
      ucnv_detectUnicodeSignature(mark.c_str(), static_cast<int32_t>(mark.size()), nullptr, &status);
  if (marked != nullptr && std::string_view(marked).starts_with("UTF-") && marked[4] != '7') return marked;
  if (start.empty() || 3 * std::ranges::count(start, '\0') < std::ssize(start)) return "";
  for (const auto& [confidence, name] : detected_encodings(start, true)) {
    std::string text;  // An array of small numbers has the same zeros.
    if (name.starts_with("UTF-16")) Transcoder(name).append_utf8(start, text);
    if (confidence >= 30 && !text.empty() && binary_kind_of(text).empty()) return name;
  }
  return "";
}

std::vector<std::string> legacy_encodings_of(std::string_view bytes) {
  // Windows writes supersets of these.
  const std::map<std::string, std::string> written{{"ISO-8859-1", "windows-1252"},
                                                   {"Shift_JIS", "CP932"},
                                                   {"EUC-KR", "CP949"},
                                                   {"ISO-8859-8-I", "windows-1255"}};
  // ICU counts a language's common letter groups, which a few words or a list of names do not have. So where
  // accents stand alone, the commonest encoding by far gets a head start.
  int64_t lone_bytes = 0;
  for (size_t at = 0; at < bytes.size(); ++at)
    if ((bytes[at] & 0x80) != 0) lone_bytes += at > 0 && (bytes[at - 1] & 0x80) != 0 ? -2 : 1;
  std::multimap<int, std::string, std::greater<>> ranked;
  if (lone_bytes >= -1) ranked.emplace(std::max<int64_t>(40, 100 - std::ssize(bytes)), "windows-1252");
  for (const auto& [confidence, detected] : detected_encodings(bytes, false)) {
    const std::string name = written.contains(detected) ? written.at(detected) : detected;
    if (confidence > 15) ranked.emplace(name == "windows-1252" ? confidence * 10 / 9 + 1 : confidence, name);
  }
  const auto names = std::views::values(ranked);
  return {names.begin(), names.end()};
}

std::string_view binary_kind_of(std::string_view start) {
  for (const auto& [signature, kind] : {std::pair("%PDF-", "a PDF file"),
                                        {"PK\3\4", "a zip archive or an Office file"},
                                        {"\xFD\x37zXZ", "an xz archive"},
                                        {"BZh91AY&SY", "a bzip2 archive"},
                                        {"7z\xBC\xAF", "a 7-Zip archive"},
                                        {"\x89PNG", "an image"},
                                        {"\xFF\xD8\xFF", "an image"},
                                        {"\x93NUMPY", "a NumPy array"}})
    if (start.starts_with(signature)) return kind;
  if (start.size() > 262 && start.substr(257, 5) == "ustar" && start[99] == 0) return "a tar archive";
  // Text may hold a stray zero or escape. Random bytes are one tenth control codes, and not UTF-8.
  const int64_t controls =
      std::ranges::count_if(start, [](uint8_t c) { return c < '\a' || (c > '\r' && c < 0x1A); });
  const bool is_utf8 = valid_utf8_length(start) + 3 >= start.size();
  return controls * (is_utf8 ? 10 : 100) > std::ssize(start) ? "a binary file" : "";
}

Transcoder::Transcoder(const std::string& encoding)
    : state_(nullptr, [](void* state) { return iconv_close(static_cast<iconv_t>(state)); }) {
  iconv_t state = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(state) == -1)
    throw InputError("[[encoding={}]] is unknown. `iconv --list` prints the known names", encoding);
  state_.reset(state);
}

size_t Transcoder::append_utf8(std::string_view bytes, std::string& text) {
  size_t in_left = bytes.size();
  size_t out_left = 12 * bytes.size();  // One byte of TSCII can be four characters.
  const auto buffer = std::make_unique_for_overwrite<char[]>(out_left);
  char* in = const_cast<char*>(bytes.data());
  char* out = buffer.get();
  iconv(static_cast<iconv_t>(state_.get()), &in, &in_left, &out, &out_left);
  text.append(buffer.get(), out);
  return bytes.size() - in_left;
}

}  // namespace gptsmith
