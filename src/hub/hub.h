// Files from the Hugging Face hub, kept in the cache that huggingface_hub uses, in its layout.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hub/http.h"

namespace gptsmith {

struct HubSettings {
  std::string endpoint = "https://huggingface.co";
  Path cache;
  bool offline = false;
  HttpOptions metadata;  // Both carry the token.
  HttpOptions download;

  // From the HF_* variables and the token of `hf auth login`, as docs/models.md lists them.
  static HubSettings from_environment();
};

// One revision of one repository. The first request fixes the commit, so all its files belong together.
class HubRepository {
 public:
  enum class Kind : uint8_t { model, dataset };

  // `name` is owner/name, with @revision for another than main.
  explicit HubRepository(const std::string& name, Kind kind = Kind::model,
                         HubSettings settings = HubSettings::from_environment());

  // The file in the cache, downloaded and checked against its hash if it is not there yet. Empty if the
  // repository has no such file. Offline, or if the hub does not answer, the cache alone serves.
  std::optional<Path> file(const std::string& name);

  // The file if the cache has it, with no request.
  std::optional<Path> cached_file(const std::string& name) const;

  // The folder of the revision's files in the cache, or empty if the cache does not know the revision.
  Path cached_folder() const;

  // Whether the cache alone is serving, so that a file may be missing only because it was never downloaded.
  bool is_offline() const { return settings_.offline; }
  void go_offline() { settings_.offline = true; }
  const HubSettings& settings() const { return settings_; }

 private:
  std::string url_of(const std::string& name) const;
  std::string cached_commit() const;
  std::optional<HttpResponse> ask_about(const std::string& name);
  void fix_commit(const std::string& commit);
  Path download(const std::string& name, const HttpResponse& metadata) const;

  std::string repository_;
  std::string revision_ = "main";
  Kind kind_;
  HubSettings settings_;
  Path folder_;
  std::string commit_;  // Empty until the hub has said.
};

// Why the hub has refused a request about a repository, and what would help.
std::string explain_refusal(const HttpResponse& response, const std::string& repository,
                            const HubSettings& settings);

// Whether the text has the form of a repository's name.
bool is_hub_name(std::string_view text);

}  // namespace gptsmith
