// HTTP and HTTPS, through libcurl. It honours the usual proxy variables, CURL_CA_BUNDLE and SSL_CERT_FILE.
//
// A lost connection, a silent server and the statuses 408, 429 and 5xx are tried again after growing waits,
// or as long as the server asks, and then throw Error.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "io/file.h"

namespace gptsmith {

struct HttpOptions {
  std::string token;            // Sent as a bearer to the first URL's scheme, host and port, and to no other.
  double timeout_seconds = 30;  // Of silence, not of the whole transfer.
  int attempts = 6;             // In a row without progress. As in huggingface_hub, their waits take 23 s.
};

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string> headers;  // By lower-case name.
  std::string body;

  bool ok() const { return status >= 200 && status < 300; }
  std::string header(const std::string& name) const;  // Empty if there is none.
};

// Follows redirects within the server. One that leads elsewhere is returned, for the sake of its headers.
HttpResponse http_head(const std::string& url, const HttpOptions& options = {});

// Follows all redirects. Throws Error if the body is longer than `limit`.
HttpResponse http_get(const std::string& url, const HttpOptions& options = {}, int64_t limit = 64 * kMiB);

struct Download {
  std::string url;
  Path target;        // Appears only when whole. Its folder must exist.
  std::string label;  // For the progress bar.
  // Optional: judges the finished contents. With it, what an earlier process left unfinished is continued.
  // Without it only this process's own attempts are, because the source may have changed.
  std::function<bool(const File&)> is_intact;
};

// Throws InputError if the server refuses, with a status such as 404. Several processes may download one
// target at once, with no lock.
void http_download(const Download& download, const HttpOptions& options = {});

bool is_url(std::string_view text);  // Whether it starts with http:// or https://.
std::string url_escaped(std::string_view text, bool keep_slashes = false);
std::string url_unescaped(const std::string& text);

}  // namespace gptsmith
