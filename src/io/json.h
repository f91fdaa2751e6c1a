// Reading JSON that anyone may have written. To build JSON, include <nlohmann/json.hpp>.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.h"
#include "io/file.h"

namespace gptsmith {

using Json = nlohmann::json;

// Checked before parsing, so that no document takes more than a moment or much memory to refuse.
struct JsonLimits {
  int64_t bytes = 64 * kMiB;
  int64_t values = 500'000;
  int64_t depth = 64;
};

// A value in a parsed document. Asking it for what it is not throws an InputError that names the document,
// the key and the value: `config.json: "n_head" should be a whole number, not "12"`.
class JsonValue {
 public:
  // `source` names the text in errors, which give the line too.
  static JsonValue parse(std::string_view text, std::string source, const JsonLimits& limits = {});
  // The file may have a byte-order mark or be UTF-16.
  static JsonValue read(const Path& path, const JsonLimits& limits = {});

  bool has(std::string_view key) const;  // False if the member is missing or null.
  JsonValue operator[](std::string_view key) const;
  std::vector<std::pair<std::string, JsonValue>> members() const;  // Sorted by key.
  std::vector<JsonValue> elements() const;

  int64_t integer() const;
  int64_t integer(int64_t least, int64_t most) const;
  double number() const;
  bool boolean() const;
  const std::string& text() const;

  // The member "version". Throws NewerFormatError if it is above `newest`.
  int64_t format_version(int64_t newest) const;

  // Throws the InputError for a value that is not `wanted` ("an even number").
  [[noreturn]] void refuse(std::string_view wanted) const;

  const std::string& source() const;
  const Json& raw() const { return *value_; }

 private:
  struct Document;

  JsonValue(std::shared_ptr<const Document> document, const Json& value, std::string place);
  JsonValue member(std::string_view key, const Json& value) const;

  std::shared_ptr<const Document> document_;
  const Json* value_;
  std::string place_;  // Such as shards[2].tokens; empty for the whole document.
};

// One line, or with `indented` many and a final newline. Invalid UTF-8 becomes U+FFFD, and NaN null.
std::string json_text(const Json& value, bool indented = false);

}  // namespace gptsmith
