// Files for tests.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace gptsmith::test {

// A new, empty folder that goes with the object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

  // Creates or replaces a file, and any folders above it. Returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

// $GPTSMITH_TEST_DATA/name, if it exists. A test that gets nothing skips itself.
std::optional<std::filesystem::path> real_data(const std::filesystem::path& name);

}  // namespace gptsmith::test
