// NumPy's .npy format, for one-dimensional arrays of little-endian integers.
#pragma once

#include <string>
#include <string_view>

#include "io/file.h"

namespace gptsmith {

struct NpyArray {
  int64_t element_bytes = 2;  // 1, 2, 4 or 8
  bool is_signed = false;
  int64_t count = 0;
  int64_t offset = 0;  // Of the first element in the file.
};

// Throws InputError unless the file is such an array, with exactly the bytes that its header promises.
NpyArray read_npy_header(const File& file);
// The same, given the file's first kNpyHeaderLimit bytes (or all, if fewer). `source` names it in errors.
NpyArray parse_npy_header(std::string_view start, int64_t file_bytes, const std::string& source);
constexpr int64_t kNpyHeaderLimit = 4096;

// The header for `count` unsigned elements. It always has kNpyHeaderBytes, so it can be filled in last.
std::string npy_header(int64_t count, int64_t element_bytes = 2);
constexpr int64_t kNpyHeaderBytes = 128;

}  // namespace gptsmith
