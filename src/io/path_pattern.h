// Shell patterns over relative paths: * ? and [] within a name, and ** for any depth of folders.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/file.h"

namespace gptsmith {

bool has_wildcard(std::string_view text);

// "a/b/*/c" gives "a/b/" and "*/c". With no wildcard, the second is empty.
std::pair<std::string, std::string> split_at_wildcard(const std::string& pattern);

// A pattern that matches a folder selects all that is in it, so the empty pattern selects everything.
class PathPattern {
 public:
  explicit PathPattern(const Path& pattern);

  bool selects(const Path& path) const { return places_after(path).back(); }
  bool may_select_within(const Path& folder) const;

 private:
  // For each i, whether the first i parts of the pattern match `path`.
  std::vector<bool> places_after(const Path& path) const;

  std::vector<std::string> parts_;
};

}  // namespace gptsmith
