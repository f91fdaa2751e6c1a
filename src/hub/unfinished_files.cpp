#include "hub/unfinished_files.h"

#include <fmt/format.h>

#include <chrono>
#include <random>

#include "io/files.h"

namespace gptsmith {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinishedEnding = ".incomplete";
constexpr std::string_view kOurMark = ".gptsmith-";  // huggingface_hub's own files are left alone.

std::vector<Path> unfinished_files(const Path& target) {
  const std::string name = target.filename().string();
  std::vector<Path> files = list_folder(target.parent_path());
  std::erase_if(files, [&](const Path& file) {
    const std::string stem = file.stem().string();
    return file.extension() != kUnfinishedEnding ||
           (stem != name && !stem.starts_with(name + std::string(kOurMark)));
  });
  return files;
}

}  // namespace

// Any of the others may go at any moment, so a failure to read or remove one is passed over.
File start_unfinished_file(const Path& target, bool continues) {
  std::random_device random;
  const Path own =
      fmt::format("{}{}{:08x}{:08x}{}", target.string(), kOurMark, random(), random(), kUnfinishedEnding);
  const std::vector<Path> others = unfinished_files(target);
  std::error_code error;
  Path longest;
  for (uintmax_t most = 0; const Path& other : others) {
    const uintmax_t bytes = fs::file_size(other, error);
    if (error || bytes <= most) continue;
    most = bytes;
    longest = other;
  }
  if (continues && !longest.empty()) fs::copy_file(longest, own, error);
  for (const Path& other : others) {
    constexpr std::chrono::minutes kAbandonedAfter(10);  // Longer than any wait between attempts.
    const fs::file_time_type written = fs::last_write_time(other, error);
    if (!error && fs::file_time_type::clock::now() - written > kAbandonedAfter) fs::remove(other, error);
  }
  return File(own, File::Mode::append);
}

void remove_unfinished_files(const Path& target) {
  std::error_code ignored;
  for (const Path& file : unfinished_files(target)) fs::remove(file, ignored);
}

}  // namespace gptsmith
