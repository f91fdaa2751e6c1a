// TOML files of settings. The keys are the names of settings, all at the top level, and perhaps `version`.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "core/settings.h"

namespace gptsmith {

// Sets each setting that the file names, unless the caller has. Files are limited to 1 MiB.
// Throws InputError, naming the file and line, for bad syntax, an unknown key or a bad value.
void read_config_file(const std::filesystem::path& path, SettingTable& table);

// The file that a user means by `name`: itself, or else the recipe of that name that came with the program.
// Throws InputError, with the recipes' names, for a bare word that is neither.
std::filesystem::path find_config(const std::string& name);

// A file's values as text, by key, for showing them.
std::map<std::string, std::string> config_values(const std::filesystem::path& path);

// Every stored setting that has a value, as text that read_config_file reads back exactly.
std::string config_text(const SettingTable& table);

}  // namespace gptsmith
