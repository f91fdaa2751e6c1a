// The data files of a data set on the Hugging Face hub.
#pragma once

#include <string>
#include <vector>

#include "hub/hub.h"

namespace gptsmith {

class HubDataset {
 public:
  struct Entry {
    std::string path;  // Within the repository.
    int64_t bytes = 0;
    std::string hash;
  };

  // `address` is hf://datasets/OWNER/NAME[@REVISION][/PATH], where PATH is a file, a folder or a pattern.
  explicit HubDataset(const std::string& address,
                      const HubSettings& settings = HubSettings::from_environment());

  // Sorted by path, and never empty. A folder's READMEs, scripts and hidden files are left out.
  // If the hub does not answer, the files that are in the cache serve.
  std::vector<Entry> list();

  // The file in the hub's cache, downloaded if it is not there yet.
  Path fetch(const Entry& entry);

  std::string full_name(const Entry& entry) const;

 private:
  struct Address {
    std::string repository;
    std::string revision;  // With any %2F, as it was given.
    std::string path;
  };

  static Address parse(const std::string& address);
  std::vector<Entry> list_in_cache() const;
  std::vector<Entry> list_on_hub() const;
  std::vector<Entry> selected(std::vector<Entry> entries) const;
  std::optional<std::vector<Entry>> list_folder_on_hub(const std::string& folder, bool recursive) const;

  std::string name_;
  Address address_;
  HubRepository repository_;
};

}  // namespace gptsmith
