#include "run/frozen_models.h"

#include "io/files.h"
#include "run/reference_losses.h"

namespace gptsmith {
namespace {

// A checkpoint's files for training stay behind.
void copy_model(const Path& source, const Path& target) {
  StagedFolder staged(target);
  for (const Path& file : list_folder(source)) {
    const std::string name = file.filename().string();
    if (!is_file(file) || name.starts_with("optimizer") || name == "state.json" || name == "checksums.json" ||
        name == kSettingsFile)
      continue;
    link_or_copy(file, staged.path() / name);
  }
  staged.commit();
}

}  // namespace

void keep_frozen_models(RunSetup& setup, const std::optional<Path>& trunk) {
  HeldFolder& folder = setup.start.folder();
  if (trunk && is_file(*trunk / kReferenceFile))
    link_or_copy(*trunk / kReferenceFile, folder.path() / kReferenceFile);

  const Path own = folder.path() / kBaseFolder;
  if (!setup.base || setup.base->location().is_on_hub() ||
      std::filesystem::exists(std::filesystem::symlink_status(own)))
    return;
  const Path base = setup.base_record.name;
  if (run_around(base)) {
    copy_model(base, own);
    setup.base_record.name = std::filesystem::canonical(own).string();
  } else if (trunk) {
    write_link(own, base);  // The branch's first checkpoint may name a place that the base has left.
  }
}

}  // namespace gptsmith
