#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <thread>

#include "core/error.h"
#include "core/events.h"
#include "core/progress.h"
#include "core/units.h"
#include "hub/unfinished_files.h"
#include "io/files.h"
#include "platform/machine.h"

namespace gptsmith {
namespace {

constexpr int kRedirectLimit = 10;

// A failure that may pass if we try again.
class PassingFailure : public Error {
 public:
  explicit PassingFailure(std::string_view reason, double wait = 0)
      : Error("{}", reason), asked_wait_seconds(wait) {}

  double asked_wait_seconds;
};

struct HttpRequest {
  std::string url;
  bool head = false;
  std::vector<std::string> headers;
  std::function<void(const HttpResponse&, std::string_view)> receive;  // The body of a success, in chunks.
};

// The first number in `text`, or 0.
int64_t header_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_of("0123456789"), text.size()));
  int64_t number = 0;
  std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), number);
  return number;
}

// Retry-After may be a date, which is not worth reading. The hub says `RateLimit: "api";r=0;t=SECONDS`.
double asked_wait(const HttpResponse& response) {
  constexpr int64_t kLongestWait = 310;
  const std::string after = response.header("retry-after");
  const std::string limit = response.status == 429 ? response.header("ratelimit") : "";
  int64_t seconds = after.find(',') == std::string::npos ? header_number(after) : 0;
  if (const size_t at = limit.rfind("t="); at != std::string::npos) seconds = header_number(limit.substr(at));
  return static_cast<double>(std::min(seconds, kLongestWait));
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  if (!is_url(url) || curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) {
    throw InputError("{} is not an http or https address", url);
  }
  std::string origin;
  for (const CURLUPart part : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char* text = nullptr;
    if (curl_url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) == CURLUE_OK) origin += text;
    origin += ' ';
    curl_free(text);
  }
  return origin;
}

// One request and its response.
class Exchange {
 public:
  Exchange(const HttpRequest& request, const HttpOptions& options) : request_(request) {
    if (!curl_) throw Error("libcurl cannot start");
    // libcurl counts milliseconds in an int, which a time-out meant as "never" would overflow.
    const auto timeout = static_cast<long>(std::clamp(options.timeout_seconds, 1.0, 86'400.0));
    set(CURLOPT_CONNECTTIMEOUT, timeout);
    set(CURLOPT_LOW_SPEED_TIME, timeout);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_USERAGENT, "gptsmith");
    set(CURLOPT_BUFFERSIZE, static_cast<long>(256 * kKiB));
    set(CURLOPT_NOBODY, request.head ? 1L : 0L);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_WRITEFUNCTION, &Exchange::on_body);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_HEADERFUNCTION, &Exchange::on_header);
    set(CURLOPT_HEADERDATA, this);
    // The curl program reads these variables; the library does not. The later one wins.
    for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
      if (const std::string bundle = environment(name); !bundle.empty()) set(CURLOPT_CAINFO, bundle.c_str());
    }
    add_header("Accept-Encoding: identity");
    for (const std::string& header : request.headers) add_header(header);
  }

  void add_header(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  }

  HttpResponse perform(const std::string& url) {
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_HTTPHEADER, headers_.get());
    const CURLcode code = curl_easy_perform(curl_.get());
    if (failure_) std::rethrow_exception(failure_);
    if (code != CURLE_OK) throw_failure(code);
    if (response_.status == 408 || response_.status == 429 || response_.status >= 500) {
      throw PassingFailure(fmt::format("the server answered with status {}", response_.status),
                           asked_wait(response_));
    }
    return response_;
  }

  // Empty unless the response was a redirect.
  std::string redirect() const {
    const char* url = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &url);
    return url == nullptr ? "" : url;
  }

 private:
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  [[noreturn]] void throw_failure(CURLcode code) const {
    const std::string_view reason = curl_easy_strerror(code);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
      throw Error("cannot fetch {}: {}. CURL_CA_BUNDLE names the certificates to trust", request_.url,
                  reason);
    }
    throw PassingFailure(reason);
  }

  // No exception may pass through libcurl. Returning 0 makes it stop.
  template <typename Body>
  size_t guarded(size_t bytes, const Body& body) {
    try {
      body();
      return bytes;
    } catch (...) {
      failure_ = std::current_exception();
      return 0;
    }
  }

  static size_t on_header(char* data, size_t /*one*/, size_t bytes, void* erased) {
    auto& self = *static_cast<Exchange*>(erased);
    return self.guarded(bytes, [&] { self.take_header({data, bytes}); });
  }

  static size_t on_body(char* data, size_t /*one*/, size_t bytes, void* erased) {
    auto& self = *static_cast<Exchange*>(erased);
    return self.guarded(bytes, [&] {
      if (self.response_.ok()) self.request_.receive(self.response_, {data, bytes});
    });
  }

  void take_header(std::string_view line) {
    line = line.substr(0, line.find_last_not_of(" \t\r\n") + 1);
    if (line.starts_with("HTTP/")) {
      response_ = {.status = static_cast<int>(header_number(line.substr(line.find(' ') + 1, 3)))};
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      std::string name(line.substr(0, colon));
      for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
      response_.headers[name] = line.substr(std::min(line.find_first_not_of(" \t", colon + 1), line.size()));
    }
  }

  const HttpRequest& request_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  HttpResponse response_;
  std::exception_ptr failure_;
};

// Redirects are followed here and not by libcurl, whose rule for who sees the token varies by version.
HttpResponse follow(const HttpRequest& request, const HttpOptions& options) {
  const std::string home = origin_of(request.url);
  std::string url = request.url;
  for (int hop = 0; hop <= kRedirectLimit; ++hop) {
    Exchange exchange(request, options);
    if (!options.token.empty() && origin_of(url) == home) {
      exchange.add_header("Authorization: Bearer " + options.token);
    }
    HttpResponse response = exchange.perform(url);
    const std::string next = exchange.redirect();
    if (next.empty()) return response;
    if (!is_url(next) || (url.starts_with("https") && !next.starts_with("https"))) {
      throw Error("{} redirects to {}, which is not secure", request.url, next);
    }
    if (request.head && origin_of(next) != home) return response;
    url = next;
  }
  throw Error("{} redirects more than {} times", request.url, kRedirectLimit);
}

// Calls `attempt` until it returns. `progress` is any number that grows when attempts get somewhere.
template <typename Attempt>
auto persistently(const std::string& url, const HttpOptions& options, const Attempt& attempt,
                  const int64_t& progress = 0) {
  int64_t furthest = 0;
  for (int failures = 1;; ++failures) {
    try {
      return attempt();
    } catch (const PassingFailure& failure) {
      if (progress > furthest) failures = 1;
      furthest = std::max(furthest, progress);
      if (failures >= options.attempts) throw Error("cannot fetch {}: {}", url, failure.what());
      const double wait = std::max<double>(std::min(1 << (failures - 1), 8), failure.asked_wait_seconds);
      warn("{}: {}. Trying again in {}", url, failure.what(), format_seconds(wait));
      std::this_thread::sleep_for(std::chrono::duration<double>(wait));
    }
  }
}

// A file that is downloaded over several attempts, each going on from where the last one stopped.
class PartialDownload {
 public:
  PartialDownload(const Download& download, const HttpOptions& options)
      : download_(download),
        options_(options),
        file_(start_unfinished_file(download.target, download.is_intact != nullptr)),
        bytes_(file_.size()) {}

  void complete() {
    persistently(download_.url, options_, [&] { attempt(); }, bytes_);
    if (is_damaged()) {
      warn("{} does not match its hash. Downloading it again from the start", download_.label);
      restart();
      persistently(download_.url, options_, [&] { attempt(); }, bytes_);
      if (is_damaged()) {
        remove_path(file_.path());
        throw Error("{} does not match its hash, twice. The server or a proxy is damaging it", download_.url);
      }
    }
    file_.sync();
    rename_path(file_.path(), download_.target);
  }

 private:
  bool is_damaged() const { return download_.is_intact && !download_.is_intact(file_); }

  void restart() {
    file_.truncate(0);
    bytes_ = 0;
  }

  void attempt() {
    std::optional<Progress> progress;
    HttpRequest request = {.url = download_.url};
    if (bytes_ > 0) request.headers.push_back(fmt::format("Range: bytes={}-", bytes_));
    if (bytes_ > 0 && !version_.empty()) request.headers.push_back("If-Range: " + version_);
    request.receive = [&](const HttpResponse& response, std::string_view chunk) {
      if (!progress) {
        begin(response);
        const int64_t length = header_number(response.header("content-length"));
        progress.emplace(download_.label, length > 0 ? bytes_ + length : 0, Progress::Unit::bytes, bytes_);
      }
      file_.write(chunk);
      bytes_ += std::ssize(chunk);
      progress->advance(std::ssize(chunk));
    };
    const HttpResponse response = follow(request, options_);
    // There is nothing past what we have. If we have too much, the hash will tell.
    if (response.status == 416 && bytes_ > 0) return;
    if (!response.ok()) {
      if (bytes_ == 0) remove_path(file_.path());
      throw InputError("cannot fetch {}: the server answered with status {}", download_.url, response.status);
    }
  }

  void begin(const HttpResponse& response) {
    if (response.status != 206) {
      restart();
    } else if (header_number(response.header("content-range")) != bytes_) {
      restart();
      throw PassingFailure("the server sent another part than was asked for");
    }
    const std::string tag = response.header("etag");
    version_ = tag.starts_with('"') ? tag : response.header("last-modified");
  }

  const Download& download_;
  const HttpOptions& options_;
  File file_;
  int64_t bytes_ = 0;
  std::string version_;  // Makes the server send everything if the source has changed between attempts.
};

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpResponse http_head(const std::string& url, const HttpOptions& options) {
  return persistently(url, options, [&] { return follow({.url = url, .head = true}, options); });
}

HttpResponse http_get(const std::string& url, const HttpOptions& options, int64_t limit) {
  return persistently(url, options, [&] {
    std::string body;
    const auto receive = [&](const HttpResponse&, std::string_view chunk) {
      body += chunk;
      if (std::ssize(body) > limit)
        throw Error("{} sent more than the limit of {}", url, format_bytes(limit));
    };
    HttpResponse response = follow({.url = url, .receive = receive}, options);
    response.body = std::move(body);
    return response;
  });
}

void http_download(const Download& download, const HttpOptions& options) {
  try {
    PartialDownload(download, options).complete();
  } catch (const Error&) {
    // Another process that finishes first removes our file.
    if (!download.is_intact || !is_file(download.target)) throw;
  }
  remove_unfinished_files(download.target);
}

bool is_url(std::string_view text) { return text.starts_with("http://") || text.starts_with("https://"); }

std::string url_escaped(std::string_view text, bool keep_slashes) {
  std::string escaped;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    const bool is_plain = (byte < 0x80 && std::isalnum(byte) != 0) || (keep_slashes && character == '/') ||
                          std::string_view("-._~").find(character) != std::string_view::npos;
    escaped += is_plain ? std::string(1, character) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

std::string url_unescaped(const std::string& text) {
  int length = 0;
  const std::unique_ptr<char, void (*)(void*)> plain(curl_easy_unescape(nullptr, text.c_str(), 0, &length),
                                                     curl_free);
  if (!plain) throw std::bad_alloc();
  return {plain.get(), static_cast<size_t>(length)};
}

}  // namespace gptsmith
