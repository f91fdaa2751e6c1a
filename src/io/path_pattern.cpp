#include "io/path_pattern.h"

#include <fnmatch.h>

#include <algorithm>

namespace gptsmith {
namespace {

constexpr std::string_view kWildcards = "*?[";

}  // namespace

bool has_wildcard(std::string_view text) { return text.find_first_of(kWildcards) != std::string_view::npos; }

std::pair<std::string, std::string> split_at_wildcard(const std::string& pattern) {
  if (!has_wildcard(pattern)) return {pattern, ""};
  const size_t start = pattern.rfind('/', pattern.find_first_of(kWildcards)) + 1;
  return {pattern.substr(0, start), pattern.substr(start)};
}

PathPattern::PathPattern(const Path& pattern) {
  for (const Path& part : pattern)
    if (!part.empty()) parts_.push_back(part.string());
}

bool PathPattern::may_select_within(const Path& folder) const {
  const std::vector<bool> places = places_after(folder);
  return std::find(places.begin(), places.end(), true) != places.end();
}

std::vector<bool> PathPattern::places_after(const Path& path) const {
  std::vector<bool> places(parts_.size() + 1);
  places[0] = true;
  const auto pass_any_depth = [&] {
    for (size_t i = 0; i < parts_.size(); ++i)
      if (places[i] && parts_[i] == "**") places[i + 1] = true;
  };
  pass_any_depth();
  for (const Path& name : path) {
    for (size_t i = parts_.size(); i-- > 0;) {
      if (!places[i] || parts_[i] == "**") continue;
      places[i] = false;
      if (fnmatch(parts_[i].c_str(), name.c_str(), 0) == 0) places[i + 1] = true;
    }
    pass_any_depth();
  }
  return places;
}

}  // namespace gptsmith
