// checksums.json, which lets any change to the files of a folder be found, a change to itself included.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "io/file.h"

namespace gptsmith {

constexpr std::string_view kChecksumsFile = "checksums.json";

struct FileChecksum {
  int64_t bytes = 0;
  std::string xxh3;

  bool operator==(const FileChecksum&) const = default;
};

// By path within the folder.
using FolderChecksums = std::map<std::string, FileChecksum>;

// Of every file in the folder and below it. Those in `known`, which maps paths to hashes, are not read again.
FolderChecksums measure_folder(const Path& folder, const std::map<std::string, std::string>& known = {});

std::string checksums_text(const FolderChecksums& checksums);
// Throws InputError unless the text is exactly what checksums_text gave. `source` names it in errors.
FolderChecksums parse_checksums(std::string_view text, const std::string& source);
FolderChecksums read_checksums(const Path& folder);

// Throws InputError, naming the file, if one is missing or has changed. Files not listed are let be.
void verify_files(const Path& folder, const FolderChecksums& checksums);

}  // namespace gptsmith
