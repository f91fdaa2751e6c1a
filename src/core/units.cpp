#include "core/units.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <optional>

#include "core/error.h"

namespace gptsmith {
namespace {

struct Unit {
  std::string_view suffix;  // In lower case.
  double factor;
};

// A double cannot hold every seed, so plain digits are read as an integer.
std::optional<int64_t> parse_digits(std::string_view text) {
  std::string digits(text);
  std::erase(digits, '_');
  int64_t value = 0;
  const char* const end = digits.data() + digits.size();
  const auto [rest, error] = std::from_chars(digits.data(), end, value);
  return error == std::errc() && rest == end && value >= 0 ? std::optional(value) : std::nullopt;
}

std::optional<double> parse_quantity(std::string_view text, std::initializer_list<Unit> units) {
  std::string plain;
  for (const char c : text) {
    if (c != '_') plain += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  double value = 0;
  const char* const end = plain.data() + plain.size();
  const auto [rest, error] = fast_float::from_chars(plain.data(), end, value);
  if (error != std::errc() || !std::isfinite(value)) return std::nullopt;
  std::string_view suffix(rest, end);
  if (suffix.starts_with(' ')) suffix.remove_prefix(1);
  if (suffix.empty()) return value;
  for (const Unit& unit : units) {
    if (unit.suffix == suffix) return value * unit.factor;
  }
  return std::nullopt;
}

bool fits_int64(const std::optional<double>& value) { return value && *value >= 0 && *value < 0x1p63; }

std::string three_digits(double value) {
  const int decimals = static_cast<int>(value < 99.95) + static_cast<int>(value < 9.995);
  return fmt::format("{:.{}f}", value, decimals);
}

}  // namespace

int64_t parse_count(std::string_view text) {
  if (const std::optional<int64_t> exact = parse_digits(text)) return *exact;
  const auto value = parse_quantity(text, {{"k", 1e3}, {"m", 1e6}, {"b", 1e9}, {"g", 1e9}, {"t", 1e12}});
  if (!fits_int64(value) || std::fabs(*value - std::round(*value)) > std::max(1e-4, *value * 0x1p-51)) {
    throw InputError("'{}' is not a count; write a whole number of 0 or more, such as 2000, 512k or 10B",
                     text);
  }
  return std::llround(*value);
}

int64_t parse_bytes(std::string_view text) {
  if (const std::optional<int64_t> exact = parse_digits(text)) return *exact;
  const auto value = parse_quantity(text, {{"b", 1},
                                           {"kb", 1e3},
                                           {"mb", 1e6},
                                           {"gb", 1e9},
                                           {"tb", 1e12},
                                           {"kib", 0x1p10},
                                           {"mib", 0x1p20},
                                           {"gib", 0x1p30},
                                           {"tib", 0x1p40},
                                           {"k", 0x1p10},
                                           {"m", 0x1p20},
                                           {"g", 0x1p30},
                                           {"t", 0x1p40}});
  if (!fits_int64(value)) throw InputError("'{}' is not a size; write it like 500MiB or 6GiB", text);
  return std::llround(*value);
}

double parse_seconds(std::string_view text) {
  const auto value = parse_quantity(text, {{"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}});
  if (!fits_int64(value)) throw InputError("'{}' is not a duration; write it like 90s, 10m or 2h", text);
  return *value;
}

double parse_number(std::string_view text) {
  double value = 0;
  const auto [rest, error] = fast_float::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || rest != text.data() + text.size() || !std::isfinite(value)) {
    throw InputError("'{}' is not a number; write it like 0.1 or 6e-4", text);
  }
  return value;
}

std::string format_count(int64_t count) {
  std::string digits = std::to_string(count);
  const int64_t sign = count < 0 ? 1 : 0;
  for (int64_t at = std::ssize(digits) - 3; at > sign; at -= 3) digits.insert(static_cast<size_t>(at), ",");
  return digits;
}

std::string format_short_count(int64_t count) {
  if (count < 1000) return std::to_string(count);
  constexpr std::string_view kSuffixes = "kMBT";
  double value = static_cast<double>(count) / 1000;
  size_t unit = 0;
  for (; value >= 999.5 && unit + 1 < kSuffixes.size(); ++unit) value /= 1000;
  return three_digits(value) + kSuffixes[unit];
}

std::string format_bytes(int64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  constexpr std::array<std::string_view, 6> kSuffixes = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{} {}", three_digits(value), kSuffixes.at(unit));
}

std::string format_seconds(double seconds) {
  if (seconds < 0.9995) return fmt::format("{:.0f} ms", seconds * 1000);
  if (seconds < 59.95) return fmt::format("{:.1f} s", seconds);
  const int64_t whole = std::llround(std::min(seconds, 1e15));
  if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
  if (whole < 172800) return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
  return fmt::format("{} days", format_count((whole + 43200) / 86400));
}

}  // namespace gptsmith
