// A folder that stays the same one, whatever becomes of its name.
#pragma once

#include <string>

#include "io/file.h"
#include "platform/files.h"

namespace gptsmith {

class HeldFolder {
 public:
  explicit HeldFolder(const Path& name);

  // It leads to this folder even once that has been renamed, and never to another that took the name. It
  // means nothing to a user or to another process.
  const Path& path() const { return link_.path(); }
  // The name that it was opened by, or the one that it has since been given.
  Path name() const;
  // A message, with name() in place of each path().
  std::string with_name(std::string message) const;

  bool is_removed() const { return !link_.follow(); }
  // From now on path() leads to this other folder.
  void replace(const Path& name);

 private:
  File folder_;
  Path name_;
  FolderLink link_;
};

}  // namespace gptsmith
