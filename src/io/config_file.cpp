#include "io/config_file.h"

#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "core/error.h"
#include "core/events.h"
#include "core/utf8.h"
#include "io/text_file.h"
#include "platform/processes.h"

namespace gptsmith {
namespace {

// Version 2 adds mixtures. A file is written in the lowest version that holds its settings.
constexpr int64_t kConfigVersion = 2;

// TOML's strings are UTF-8, and a path need not be. Such a one is written as { bytes = [47, 233, ...] }.
std::string text_of_bytes(const toml::array& bytes) {
  std::string text;
  for (const toml::node& node : bytes) {
    const int64_t byte = node.value_exact<int64_t>().value_or(0);
    if (byte < 1 || byte > 255) throw InputError("bytes are numbers from 1 to 255");
    text += static_cast<char>(byte);
  }
  return text;
}

// A value as it would be typed on the command line.
std::string as_argument(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* boolean = node.as_boolean()) return boolean->get() ? "true" : "false";
  if (const auto* bytes = node.at_path("bytes").as_array()) return text_of_bytes(*bytes);
  if (node.is_table()) throw InputError("a [section] is not allowed; write its keys at the top level");
  throw InputError("a value must be a number, a quoted string, true or false");
}

std::vector<std::string> as_arguments(const toml::node& node) {
  if (!node.is_array()) return {as_argument(node)};
  std::vector<std::string> arguments;
  for (const toml::node& element : *node.as_array()) arguments.push_back(as_argument(element));
  return arguments;
}

std::string toml_literal(const Setting& setting, const std::string& value) {
  if (setting.form == Setting::Form::number || setting.form == Setting::Form::toggle) return value;
  if (valid_utf8_length(value) < value.size())
    return fmt::format("{{ bytes = [{}] }}",
                       fmt::join(std::vector<uint8_t>(value.begin(), value.end()), ", "));
  std::ostringstream quoted;
  quoted << toml::toml_formatter(toml::value(value), toml::format_flags::allow_unicode_strings);
  return quoted.str();
}

// Calls visit(name, values) for each setting, and adds the line to its errors.
template <typename Visit>
void for_each_setting(const std::filesystem::path& path, const Visit& visit) {
  const std::string text = read_text_file(path, {}, kMiB);
  toml::table table;
  try {
    table = toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw InputError("{}, line {}: {}. Write each setting as name = value, with text and units in quotes",
                     path.string(), error.source().begin.line, error.description());
  }
  const int64_t version = table["version"].value_or(kConfigVersion);
  if (version > kConfigVersion) throw NewerFormatError(path.string(), version, kConfigVersion);
  if (table["version"].is_integer()) table.erase("version");
  for (const auto& [key, node] : table) {
    std::string name(key.str());
    std::replace(name.begin(), name.end(), '_', '-');
    try {
      visit(name, as_arguments(node));
    } catch (const InputError& error) {
      throw InputError("{}, line {}: {}", path.string(), key.source().begin.line, error.what());
    }
  }
}

// Above the program lies an installation's prefix, or the source that it was built in.
std::filesystem::path recipes_folder() {
  std::error_code ignored;
  for (auto above = own_path().parent_path(); above.has_relative_path(); above = above.parent_path()) {
    for (const char* place : {"share/gptsmith/recipes", "recipes"}) {
      if (std::filesystem::exists(above / place / "gpt2-124m.toml", ignored)) return above / place;
    }
  }
  return {};
}

}  // namespace

std::filesystem::path find_config(const std::string& name) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path given(name);
  const fs::path recipes = recipes_folder();
  const bool may_be_recipe = !given.has_parent_path() || given.parent_path() == "recipes";
  const bool is_there = fs::exists(given, ignored) && !fs::is_directory(given, ignored);
  if (is_there || recipes.empty() || !may_be_recipe) return given;
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(recipes, ignored)) {
    const fs::path& recipe = entry.path();
    if (recipe.extension() != ".toml") continue;
    if (given.filename() == recipe.filename() || given.filename() == recipe.stem()) {
      notice("recipe  {}", recipe.string());
      return recipe;
    }
    names.insert(recipe.stem().string());
  }
  if (given.has_extension()) return given;
  throw InputError("there is no config file {}, nor such a recipe. The recipes are {}", name,
                   fmt::join(names, ", "));
}

void read_config_file(const std::filesystem::path& path, SettingTable& table) {
  for_each_setting(path, [&](const std::string& name, const std::vector<std::string>& values) {
    table.set(name, values, Setting::Source::file);
  });
}

std::map<std::string, std::string> config_values(const std::filesystem::path& path) {
  std::map<std::string, std::string> settings;
  for_each_setting(path, [&](const std::string& name, const std::vector<std::string>& values) {
    settings[name] = fmt::format("{}", fmt::join(values, ", "));
  });
  return settings;
}

std::string config_text(const SettingTable& table) {
  int64_t version = 1;
  std::string text;
  std::string section;
  for (const Setting& setting : table.all()) {
    std::vector<std::string> values = setting.values();
    if (values.empty() || !setting.is_stored) continue;
    version = std::max(version, setting.file_version);
    if (setting.section != section) text += fmt::format("\n# {}\n", setting.section);
    section = setting.section;
    for (std::string& value : values) value = toml_literal(setting, value);
    const std::string joined = fmt::format("{}", fmt::join(values, ", "));
    text += fmt::format("{} = {}\n", setting.name,
                        setting.form == Setting::Form::list ? "[" + joined + "]" : joined);
  }
  return fmt::format("version = {}\n{}", version, text);
}

}  // namespace gptsmith
