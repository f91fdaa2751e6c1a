#include "support/temporary_folder.h"

#include <cstdlib>
#include <fstream>
#include <string>

#include "core/error.h"

namespace gptsmith::test {

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "gptsmith-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw Error("cannot create {}", pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::filesystem::path& name,
                                             std::string_view contents) const {
  std::filesystem::path file = path_ / name;
  std::filesystem::create_directories(file.parent_path());
  std::ofstream stream(file, std::ios::binary);
  if (!(stream << contents << std::flush)) throw Error("cannot write {}", file.string());
  return file;
}

std::optional<std::filesystem::path> real_data(const std::filesystem::path& name) {
  const char* folder = std::getenv("GPTSMITH_TEST_DATA");
  if (folder == nullptr || !std::filesystem::exists(folder / name)) return std::nullopt;
  return folder / name;
}

}  // namespace gptsmith::test
