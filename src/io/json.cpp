#include "io/json.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/units.h"
#include "io/text_file.h"

namespace gptsmith {
namespace {

void check_json_limits(std::string_view text, const std::string& source, const JsonLimits& limits) {
  if (std::ssize(text) > limits.bytes) {
    throw InputError("{} has more than {} of JSON, the limit", source, format_bytes(limits.bytes));
  }
  int64_t depth = 0;
  int64_t values = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char character = text[i];
    if (character == '"') in_string = !in_string;
    if (in_string) {
      if (character == '\\') ++i;
      continue;
    }
    const bool opens = character == '[' || character == '{';
    if (character == ']' || character == '}') --depth;
    if (opens && ++depth > limits.depth) {
      throw InputError("{} is nested more than {} deep, the limit", source, limits.depth);
    }
    if ((opens || character == ',') && ++values > limits.values) {
      throw InputError("{} has more than {} JSON values, the limit", source, format_count(limits.values));
    }
  }
}

std::string shortened(std::string_view text, size_t length) {
  return text.size() <= length ? std::string(text) : fmt::format("{}...", text.substr(0, length));
}

}  // namespace

struct JsonValue::Document {
  Json root;
  std::string source;
};

JsonValue::JsonValue(std::shared_ptr<const Document> document, const Json& value, std::string place)
    : document_(std::move(document)), value_(&value), place_(std::move(place)) {}

JsonValue JsonValue::parse(std::string_view text, std::string source, const JsonLimits& limits) {
  check_json_limits(text, source, limits);
  Json root;
  try {
    root = Json::parse(text);
  } catch (const Json::exception& error) {
    // The library's message begins with its own code in brackets, and goes on with the line and column.
    const std::string_view reason = error.what();
    throw InputError("{} is not valid JSON:{}", source, shortened(reason.substr(reason.find(']') + 1), 200));
  }
  const auto document = std::make_shared<const Document>(Document{std::move(root), std::move(source)});
  return {document, document->root, ""};
}

JsonValue JsonValue::read(const Path& path, const JsonLimits& limits) {
  return parse(read_text_file(path, {}, limits.bytes), path.string(), limits);
}

JsonValue JsonValue::member(std::string_view key, const Json& value) const {
  return {document_, value, fmt::format("{}{}{}", place_, place_.empty() ? "" : ".", shortened(key, 80))};
}

const std::string& JsonValue::source() const { return document_->source; }

bool JsonValue::has(std::string_view key) const {
  if (!value_->is_object()) refuse("an object");
  const auto found = value_->find(key);
  return found != value_->end() && !found->is_null();
}

JsonValue JsonValue::operator[](std::string_view key) const {
  if (!has(key)) throw InputError(R"({} lacks "{}")", document_->source, member(key, *value_).place_);
  return member(key, *value_->find(key));
}

std::vector<std::pair<std::string, JsonValue>> JsonValue::members() const {
  if (!value_->is_object()) refuse("an object");
  std::vector<std::pair<std::string, JsonValue>> all;
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    all.emplace_back(key, member(key, value));
  }
  return all;
}

std::vector<JsonValue> JsonValue::elements() const {
  if (!value_->is_array()) refuse("a list");
  std::vector<JsonValue> all;
  for (const Json& value : *value_)
    all.push_back({document_, value, fmt::format("{}[{}]", place_, all.size())});
  return all;
}

int64_t JsonValue::integer() const {
  const bool too_large =
      value_->is_number_unsigned() && value_->get<uint64_t>() > uint64_t{std::numeric_limits<int64_t>::max()};
  if (!value_->is_number_integer() || too_large) refuse("a whole number");
  return value_->get<int64_t>();
}

int64_t JsonValue::integer(int64_t least, int64_t most) const {
  const int64_t value = integer();
  if (value < least || value > most) refuse(fmt::format("from {} to {}", least, format_count(most)));
  return value;
}

double JsonValue::number() const {
  if (!value_->is_number()) refuse("a number");
  return value_->get<double>();
}

bool JsonValue::boolean() const {
  if (!value_->is_boolean()) refuse("true or false");
  return value_->get<bool>();
}

const std::string& JsonValue::text() const {
  if (!value_->is_string()) refuse("a string");
  return value_->get_ref<const std::string&>();
}

int64_t JsonValue::format_version(int64_t newest) const {
  const int64_t version = (*this)["version"].integer();
  if (version < 1) (*this)["version"].refuse("at least 1");
  if (version > newest) throw NewerFormatError(document_->source, version, newest);
  return version;
}

void JsonValue::refuse(std::string_view wanted) const {
  const std::string subject = place_.empty() ? "" : fmt::format(R"(: "{}")", place_);
  throw InputError("{}{} should be {}, not {}", document_->source, subject, wanted,
                   shortened(json_text(*value_), 60));
}

std::string json_text(const Json& value, bool indented) {
  const std::string text = value.dump(indented ? 2 : -1, ' ', false, Json::error_handler_t::replace);
  return indented ? text + '\n' : text;
}

}  // namespace gptsmith
