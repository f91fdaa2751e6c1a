#include "hub/hub.h"

#include <algorithm>
#include <cctype>
#include <chrono>
#include <thread>
#include <utility>

#include "core/error.h"
#include "core/events.h"
#include "core/units.h"
#include "io/checksum.h"
#include "io/files.h"
#include "platform/machine.h"

namespace gptsmith {
namespace {

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_plain_word(std::string_view text) {
  return !text.empty() && text.front() != '.' && text.front() != '-' && url_escaped(text) == text &&
         text.find('~') == std::string_view::npos;
}

std::string stripped(std::string_view text, std::string_view of) {
  text.remove_prefix(std::min(text.find_first_not_of(of), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(of) + 1));
}

bool environment_says_yes(const char* name) {
  std::string value = environment(name);
  for (char& letter : value) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

Path environment_path(const char* name, const Path& otherwise) {
  const std::string value = environment(name);
  if (value.empty()) return otherwise;
  return value.starts_with("~/") ? environment("HOME") + value.substr(1) : value;
}

double environment_timeout(const char* name) {
  const std::string value = environment(name);
  try {
    return value.empty() || parse_number(value) <= 0 ? 10 : parse_number(value);
  } catch (const InputError&) {
    throw InputError(R"({} is "{}". It should be a number of seconds)", name, value);
  }
}

std::string find_token(const Path& home) {
  if (environment_says_yes("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string token = environment("HF_TOKEN");
  if (token.empty()) token = environment("HUGGING_FACE_HUB_TOKEN");
  const Path stored = environment_path("HF_TOKEN_PATH", home / "token");
  if (token.empty() && is_file(stored)) token = read_file(stored, 4 * kKiB);
  token = stripped(token, " \t\r\n");
  if (token.find_first_of("\r\n") != std::string::npos)
    throw InputError("the hub's token has a line break in it");
  return token;
}

// A large file is named by its SHA-256 and a small one by git's hash of it. A mirror may name them otherwise,
// and then only the length can be checked.
bool matches_hub_tag(const File& file, const std::string& tag, const std::string& length) {
  const bool by_git = is_hex(tag, kSha1Digits);
  if (!by_git && !is_hex(tag, kSha256Digits)) return length.empty() || std::to_string(file.size()) == length;
  Checksum checksum(by_git ? Hash::sha1 : Hash::sha256);
  if (by_git) checksum.add(fmt::format("blob {}", file.size()) + '\0');
  checksum.add_file(file);
  return checksum.hex() == tag;
}

File wait_for_lock(const Path& path, const std::string& name) {
  make_folder(path.parent_path());
  File lock(path, File::Mode::append);
  if (lock.try_lock()) return lock;
  notice("waiting for another process that is downloading {}", name);
  while (!lock.try_lock()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  return lock;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const Path user_cache = environment_path("XDG_CACHE_HOME", environment_path("HOME", ".") / ".cache");
  const Path home = environment_path("HF_HOME", user_cache / "huggingface");
  const std::string token = find_token(home);
  HubSettings settings = {
      .cache = environment_path("HF_HUB_CACHE", environment_path("HUGGINGFACE_HUB_CACHE", home / "hub")),
      .offline = environment_says_yes("HF_HUB_OFFLINE") || environment_says_yes("TRANSFORMERS_OFFLINE"),
      .metadata = {.token = token, .timeout_seconds = environment_timeout("HF_HUB_ETAG_TIMEOUT")},
      .download = {.token = token, .timeout_seconds = environment_timeout("HF_HUB_DOWNLOAD_TIMEOUT")}};
  if (const std::string endpoint = stripped(environment("HF_ENDPOINT"), " /"); !endpoint.empty()) {
    if (!is_url(endpoint))
      throw InputError(R"(HF_ENDPOINT is "{}". It should start with https://)", endpoint);
    settings.endpoint = endpoint;
  }
  return settings;
}

HubRepository::HubRepository(const std::string& name, Kind kind, HubSettings settings)
    : repository_(name.substr(0, name.find('@'))), kind_(kind), settings_(std::move(settings)) {
  if (!is_hub_name(name)) throw InputError(R"("{}" is not a hub name, such as openai-community/gpt2)", name);
  if (repository_ != name) revision_ = url_unescaped(name.substr(repository_.size() + 1));
  if (is_hex(revision_, kSha1Digits)) commit_ = revision_;
  std::string flat = repository_;
  if (const size_t slash = flat.find('/'); slash != std::string::npos) flat.replace(slash, 1, "--");
  folder_ = settings_.cache / ((kind == Kind::model ? "models--" : "datasets--") + flat);
}

std::optional<Path> HubRepository::file(const std::string& name) {
  if (!stays_inside(name)) throw InputError(R"({} names a file outside itself: "{}")", repository_, name);
  if (!commit_.empty()) {
    if (std::optional<Path> cached = cached_file(name)) return cached;
    if (is_file(folder_ / ".no_exist" / commit_ / name)) return std::nullopt;
  }
  const std::optional<HttpResponse> metadata = ask_about(name);
  if (!metadata) return cached_file(name);
  if (metadata->status == 404) return std::nullopt;
  fix_commit(metadata->header("x-repo-commit"));
  if (std::optional<Path> cached = cached_file(name)) return cached;
  return download(name, *metadata);
}

std::optional<Path> HubRepository::cached_file(const std::string& name) const {
  const Path folder = cached_folder();
  return !folder.empty() && is_file(folder / name) ? std::optional(folder / name) : std::nullopt;
}

Path HubRepository::cached_folder() const {
  const std::string commit = cached_commit();
  return commit.empty() ? Path() : folder_ / "snapshots" / commit;
}

std::string HubRepository::url_of(const std::string& name) const {
  return fmt::format("{}/{}{}/resolve/{}/{}", settings_.endpoint, kind_ == Kind::dataset ? "datasets/" : "",
                     repository_, url_escaped(commit_.empty() ? revision_ : commit_),
                     url_escaped(name, true));
}

std::string HubRepository::cached_commit() const {
  const Path reference = folder_ / "refs" / revision_;
  if (!commit_.empty() || !is_file(reference)) return commit_;
  const std::string commit = stripped(read_file(reference, kKiB), " \r\n");
  return is_hex(commit, kSha1Digits) ? commit : "";
}

// Empty if the cache must serve. A response is a success, a redirect to the contents, or a missing file.
std::optional<HttpResponse> HubRepository::ask_about(const std::string& name) {
  if (settings_.offline) {
    if (!cached_commit().empty()) return std::nullopt;
    throw InputError("{} is not in the cache at {}, and HF_HUB_OFFLINE forbids downloading it", repository_,
                     settings_.cache.string());
  }
  const bool may_fall_back = commit_.empty() && cached_file(name);
  HttpOptions options = settings_.metadata;
  if (may_fall_back) options.attempts = 1;
  try {
    HttpResponse response = http_head(url_of(name), options);
    const std::string code = response.header("x-error-code");
    if (response.status < 400 || (response.status == 404 && (code.empty() || code == "EntryNotFound"))) {
      return response;
    }
    if (code == "RevisionNotFound") throw InputError("{} has no revision {}", repository_, revision_);
    throw InputError("{}", explain_refusal(response, repository_, settings_));
  } catch (const Error& error) {
    if (!may_fall_back) throw;
    warn("{}. Using the copy of {} in the cache", error.what(), repository_);
    settings_.offline = true;
    return std::nullopt;
  }
}

void HubRepository::fix_commit(const std::string& commit) {
  if (!commit_.empty()) return;
  if (!is_hex(commit, kSha1Digits)) {
    throw Error("{} does not answer as the hub does: it names no commit. Check HF_ENDPOINT and any proxy",
                settings_.endpoint);
  }
  const bool is_known = commit == cached_commit();
  commit_ = commit;
  if (is_known) return;
  try {
    const Path reference = folder_ / "refs" / revision_;
    make_folder(reference.parent_path());
    write_file(reference, commit);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a read-only cache still serves what it has.
  }
}

Path HubRepository::download(const std::string& name, const HttpResponse& metadata) const {
  // A large file is a redirect to other storage, and these headers describe what lies there.
  const bool is_linked = !metadata.header("x-linked-etag").empty();
  std::string tag = metadata.header(is_linked ? "x-linked-etag" : "etag");
  tag = stripped(tag.starts_with("W/") ? tag.substr(2) : tag, "\"");
  const std::string length = metadata.header(metadata.ok() ? "content-length" : "x-linked-size");
  if (!is_plain_word(tag)) throw Error("{} came without a usable ETag", url_of(name));

  const Path blob = folder_ / "blobs" / tag;
  const Path link = folder_ / "snapshots" / commit_ / name;
  const File lock = wait_for_lock(settings_.cache / ".locks" / folder_.filename() / (tag + ".lock"), name);
  if (is_file(link)) return link;
  if (!is_file(blob)) {
    notice("downloading {} of {}", name, repository_);
    make_folder(blob.parent_path());
    http_download({.url = url_of(name),
                   .target = blob,
                   .label = name,
                   .is_intact = [&](const File& file) { return matches_hub_tag(file, tag, length); }},
                  settings_.download);
  }
  make_folder(link.parent_path());
  try {
    write_link(link, blob.lexically_relative(link.parent_path()));
  } catch (const Error&) {
    rename_path(blob, link);  // As huggingface_hub does where there are no symbolic links.
  }
  return link;
}

std::string explain_refusal(const HttpResponse& response, const std::string& repository,
                            const HubSettings& settings) {
  const std::string code = response.header("x-error-code");
  const std::string message = response.header("x-error-message");
  const std::string answer =
      fmt::format("status {}{}{:.300}", response.status, message.empty() ? "" : ": ", message);
  if (code == "GatedRepo") {
    return fmt::format("{} is gated ({}). Ask for access on its page at {}, and set HF_TOKEN", repository,
                       answer, settings.endpoint);
  }
  if (response.status == 401 && message == "Invalid credentials in Authorization header") {
    return fmt::format(
        "{} does not accept your token ({}). Renew HF_TOKEN or run `hf auth login`. For public files, "
        "HF_HUB_DISABLE_IMPLICIT_TOKEN=1 sends none",
        settings.endpoint, answer);
  }
  if (code != "RepoNotFound" && response.status != 401 && response.status != 404)
    return fmt::format("{} refuses to serve {} ({}). Check what HF_TOKEN may read", settings.endpoint,
                       repository, answer);
  return fmt::format("{} has no repository {} that you may read ({}). For a private one, set HF_TOKEN",
                     settings.endpoint, repository, answer);
}

bool is_hub_name(std::string_view text) {
  if (const size_t at = text.find('@'); at != std::string_view::npos) {
    if (!stays_inside(url_unescaped(std::string(text.substr(at + 1))))) return false;
    text = text.substr(0, at);
  }
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos) return is_plain_word(text);
  return is_plain_word(text.substr(0, slash)) && is_plain_word(text.substr(slash + 1));
}

}  // namespace gptsmith
