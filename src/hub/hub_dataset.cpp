#include "hub/hub_dataset.h"

#include <algorithm>
#include <set>

#include "core/error.h"
#include "io/files.h"
#include "io/json.h"
#include "io/path_pattern.h"

namespace gptsmith {
namespace {

constexpr std::string_view kDatasetPrefix = "hf://datasets/";

// Removes the first name of a path, and the slash after it.
std::string take_path_part(std::string& path) {
  std::string part = path.substr(0, path.find('/'));
  path.erase(0, part.size() + 1);
  return part;
}

// The header is a list such as: <https://host/page2>; rel="next", <https://host/page9>; rel="last"
std::string next_page_of(const std::string& links) {
  for (size_t open = links.find('<'); open != std::string::npos;) {
    const size_t close = links.find('>', open);
    if (close == std::string::npos) break;
    const size_t following = links.find('<', close);
    const std::string parameters = links.substr(close, following - close);
    if (parameters.find(R"(rel="next")") != std::string::npos ||
        parameters.find("rel=next") != std::string::npos)
      return links.substr(open + 1, close - open - 1);
    open = following;
  }
  return "";
}

bool is_data_file(const Path& path) {
  for (const Path& part : path)
    if (part.string().starts_with('.')) return false;
  const std::string name = path.filename().string();
  const Path extension = path.extension();
  return !name.starts_with("README") && !name.starts_with("LICENSE") && !name.starts_with("dataset_info") &&
         extension != ".py" && extension != ".png" && extension != ".jpg" && extension != ".yaml";
}

}  // namespace

HubDataset::Address HubDataset::parse(const std::string& address) {
  std::string rest = address.starts_with(kDatasetPrefix) ? address.substr(kDatasetPrefix.size()) : "";
  const std::string owner = take_path_part(rest);
  const std::string name = take_path_part(rest);
  const size_t mark = name.find('@');
  Address parts{.repository = owner + '/' + name.substr(0, mark),
                .revision = mark == std::string::npos ? "main" : name.substr(mark + 1)};
  if (!is_hub_name(parts.repository))
    throw InputError("{} is not of the form {}OWNER/NAME/PATH", address, kDatasetPrefix);
  // refs/convert/parquet and refs/pr/1 are revisions, slashes and all.
  if (parts.revision == "refs") {
    parts.revision += '/' + take_path_part(rest);
    parts.revision += '/' + take_path_part(rest);
  }
  for (size_t at = rest.find("%2F"); at != std::string::npos; at = rest.find("%2F")) rest.replace(at, 3, "/");
  parts.path = rest.substr(0, rest.find_last_not_of('/') + 1);
  return parts;
}

HubDataset::HubDataset(const std::string& address, const HubSettings& settings)
    : name_(address),
      address_(parse(address)),
      repository_(address_.repository + '@' + address_.revision, HubRepository::Kind::dataset, settings) {}

std::vector<HubDataset::Entry> HubDataset::list() {
  const std::optional<Path> cached =
      stays_inside(address_.path) ? repository_.cached_file(address_.path) : std::nullopt;
  if (cached) repository_.file(address_.path);  // It goes offline at once if the hub does not answer.
  std::string obstacle = "HF_HUB_OFFLINE is set";
  const std::vector<Entry> in_cache =
      cached ? std::vector<Entry>{{address_.path, File(*cached).size()}} : list_in_cache();
  if (!repository_.is_offline()) {
    try {
      return list_on_hub();
    } catch (const Error& error) {
      if (in_cache.empty()) throw;
      obstacle = error.what();
    }
  } else if (cached) {
    return in_cache;
  }
  if (in_cache.empty()) {
    throw InputError("{} is not in the cache at {}, and HF_HUB_OFFLINE forbids downloading it", name_,
                     repository_.settings().cache.string());
  }
  warn("{}. Using what the cache has of {}{}", obstacle, name_,
       cached ? "" : fmt::format(", which may not be all: {} of its files", in_cache.size()));
  repository_.go_offline();
  return in_cache;
}

std::vector<HubDataset::Entry> HubDataset::list_in_cache() const {
  const Path root = repository_.cached_folder();
  if (!is_folder(root)) return {};
  std::vector<Entry> entries;
  for (const Path& path : std::filesystem::recursive_directory_iterator(root)) {
    if (is_file(path)) entries.push_back({path.lexically_relative(root).string(), File(path).size()});
  }
  return selected(std::move(entries));
}

std::vector<HubDataset::Entry> HubDataset::selected(std::vector<Entry> entries) const {
  const PathPattern pattern(address_.path);
  std::erase_if(entries, [&](const Entry& entry) {
    return entry.path != address_.path &&
           (!pattern.selects(entry.path) || !is_data_file(entry.path) || entry.bytes == 0);
  });
  std::ranges::sort(entries, {}, &Entry::path);
  return entries;
}

std::vector<HubDataset::Entry> HubDataset::list_on_hub() const {
  const std::string folder = split_at_wildcard(address_.path).first;
  std::optional<std::vector<Entry>> entries = list_folder_on_hub(folder, true);
  // A file cannot be listed, but its folder can.
  if (!entries && !folder.empty()) entries = list_folder_on_hub(Path(folder).parent_path().string(), false);
  std::vector<Entry> files = selected(entries.value_or(std::vector<Entry>()));
  if (files.empty()) throw InputError("the hub has no data files at {}. Check the name and the path", name_);
  return files;
}

std::optional<std::vector<HubDataset::Entry>> HubDataset::list_folder_on_hub(const std::string& folder,
                                                                             bool recursive) const {
  const HubSettings& settings = repository_.settings();
  const std::string inner = folder.substr(0, folder.find_last_not_of('/') + 1);
  std::string url = fmt::format("{}/api/datasets/{}/tree/{}{}{}?recursive={}", settings.endpoint,
                                address_.repository, url_escaped(url_unescaped(address_.revision)),
                                inner.empty() ? "" : "/", url_escaped(inner, true), recursive);
  std::vector<Entry> entries;
  for (std::set<std::string> seen; !url.empty();) {
    if (!seen.insert(url).second) throw Error("the hub's listing of {} goes round in a circle", name_);
    // A mirror's pages may lead to another host, which must not get the token.
    HttpOptions options = settings.metadata;
    if (!url.starts_with(settings.endpoint + '/')) options.token.clear();
    const HttpResponse response = http_get(url, options);
    if (response.status == 404 && seen.size() == 1) return std::nullopt;
    if (!response.ok()) throw InputError("{}", explain_refusal(response, address_.repository, settings));
    for (const JsonValue& item : JsonValue::parse(response.body, "the hub's listing of " + name_).elements())
      if (item["type"].text() == "file")
        entries.push_back({item["path"].text(), item["size"].integer(), item["oid"].text()});
    url = next_page_of(response.header("link"));
    if (url.starts_with('/')) url.insert(0, settings.endpoint);
  }
  return entries;
}

Path HubDataset::fetch(const Entry& entry) {
  std::optional<Path> path = repository_.file(entry.path);
  if (!path) throw Error("the hub listed {} but does not serve it. Try again", full_name(entry));
  return *path;
}

std::string HubDataset::full_name(const Entry& entry) const {
  return fmt::format("{}{}/{}", kDatasetPrefix, address_.repository, entry.path);
}

}  // namespace gptsmith
