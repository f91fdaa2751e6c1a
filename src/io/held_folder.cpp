#include "io/held_folder.h"

#include <cerrno>

namespace gptsmith {

HeldFolder::HeldFolder(const Path& name)
    : folder_(name, File::Mode::folder), name_(name), link_(folder_.descriptor()) {}

Path HeldFolder::name() const {
  if (folder_.is_at(name_)) return name_;
  const Path moved = link_.target();
  return moved.empty() ? name_ : moved;
}

std::string HeldFolder::with_name(std::string message) const {
  const std::string& held = path().native();
  if (message.find(held) == std::string::npos) return message;
  const Path folder = name();
  const std::string shown = (folder.has_filename() ? folder : folder.parent_path()).string();
  for (size_t at = message.find(held); at != std::string::npos; at = message.find(held, at + shown.size()))
    message.replace(at, held.size(), shown);
  return message;
}

void HeldFolder::replace(const Path& name) {
  const File other(name, File::Mode::folder);
  if (link_.redirect(other.descriptor()) < 0) throw_file_error("read", name, errno);
  name_ = name;
}

}  // namespace gptsmith
