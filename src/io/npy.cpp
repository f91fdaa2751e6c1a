#include "io/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "core/error.h"
#include "core/units.h"

namespace gptsmith {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

// The header is a Python dictionary. This is one without spaces and with one kind of quote.
std::string compact_dictionary(std::string_view header) {
  std::string compact(header);
  std::erase_if(compact, [](char character) { return character == ' ' || character == '\n'; });
  std::ranges::replace(compact, '"', '\'');
  return compact;
}

std::optional<std::string_view> text_between(std::string_view text, std::string_view before, char after) {
  const size_t start = text.find(before);
  if (start == std::string_view::npos) return std::nullopt;
  text.remove_prefix(start + before.size());
  const size_t end = text.find(after);
  return end == std::string_view::npos ? std::nullopt : std::optional(text.substr(0, end));
}

bool is_little_endian_integer(std::string_view type) {
  if (type.size() != 3 || (type[1] != 'u' && type[1] != 'i')) return false;
  return type[2] == '1' ? type[0] == '|'
                        : type[0] == '<' && (type[2] == '2' || type[2] == '4' || type[2] == '8');
}

}  // namespace

NpyArray parse_npy_header(std::string_view start, int64_t file_bytes, const std::string& source) {
  if (!start.starts_with(kNpyMagic) || start.size() < 12) {
    throw InputError("{} is not a .npy file: it begins with \"{}\"", source, start.substr(0, 16));
  }
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) throw InputError("{} has .npy version {}, not 1, 2 or 3", source, version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, start.substr(8).data(), length_bytes);
  const size_t offset = 8 + length_bytes + length;
  if (offset > start.size()) throw InputError("{} is cut short or damaged in its .npy header", source);

  const std::string dictionary = compact_dictionary(start.substr(8 + length_bytes, length));
  const auto type = text_between(dictionary, "'descr':'", '\'');
  const auto shape = text_between(dictionary, "'shape':(", ')');
  if (!type || !shape) throw InputError("{} is not a plain array, or its .npy header is damaged", source);
  if (!is_little_endian_integer(*type)) {
    throw InputError("{} holds '{}' values. Tokens must be little-endian integers, such as '<u2'", source,
                     *type);
  }

  NpyArray array = {.element_bytes = type->back() - '0',
                    .is_signed = (*type)[1] == 'i',
                    .offset = static_cast<int64_t>(offset)};
  const char* const end = std::to_address(shape->end());
  const auto [rest, error] = std::from_chars(std::to_address(shape->begin()), end, array.count);
  if (error != std::errc() || std::string_view(rest, end) != "," || array.count < 0) {
    throw InputError("{} has the shape ({}). Tokens must be in one dimension", source, *shape);
  }
  const int64_t data_bytes = file_bytes - array.offset;
  if (data_bytes / array.element_bytes != array.count || data_bytes % array.element_bytes != 0) {
    throw InputError("{} is cut short or damaged: it promises {} values of {} bytes and has {} bytes of data",
                     source, format_count(array.count), array.element_bytes, format_count(data_bytes));
  }
  return array;
}

NpyArray read_npy_header(const File& file) {
  std::string start(static_cast<size_t>(std::min(file.size(), kNpyHeaderLimit)), '\0');
  file.read_at(0, start.data(), std::ssize(start));
  return parse_npy_header(start, file.size(), file.path().string());
}

std::string npy_header(int64_t count, int64_t element_bytes) {
  std::string header(kNpyMagic);
  header +=
      {'\1', '\0', static_cast<char>(kNpyHeaderBytes - 10), '\0'};  // Version 1.0, and the length to come.
  header += fmt::format("{{'descr': '{}u{}', 'fortran_order': False, 'shape': ({},), }}",
                        element_bytes == 1 ? '|' : '<', element_bytes, count);
  header.resize(kNpyHeaderBytes - 1, ' ');
  return header + '\n';
}

}  // namespace gptsmith
