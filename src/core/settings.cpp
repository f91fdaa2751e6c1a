#include "core/settings.h"

#include <fmt/ranges.h>

#include <cctype>
#include <numeric>

#include "core/error.h"
#include "core/foreign_names.h"
#include "core/units.h"

namespace gptsmith {
namespace {

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + static_cast<size_t>(letter != to[j - 1]);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

// Other tools spell the same types fp16 and f16, or Q8_0 and q8.
std::string plain_spelling(std::string_view typed) {
  std::string plain(typed.ends_with("_0") ? typed.substr(0, typed.size() - 2) : typed);
  for (char& letter : plain) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return plain.starts_with("fp") ? plain.erase(1, 1) : plain;
}

template <typename T>
std::function<std::vector<std::string>()> printer(const Binding<T>& variable) {
  return [get = variable.get] {
    const std::optional<T> value = get();
    return value ? std::vector{fmt::format("{}", *value)} : std::vector<std::string>();
  };
}

template <typename T>
Setting quantity(std::string name, const Binding<T>& variable, std::string help, std::string placeholder,
                 T (*parse)(std::string_view)) {
  const auto parse_in_range = [set = variable.set, parse](const Setting& setting, std::string_view text) {
    const T value = parse(text);
    if (static_cast<double>(value) < setting.least)
      throw InputError("{} is below the least, {}", text, setting.least);
    if (static_cast<double>(value) > setting.most)
      throw InputError("{} is above the most, {}", text, setting.most);
    set(value);
  };
  return {.name = std::move(name),
          .help = std::move(help),
          .placeholder = std::move(placeholder),
          .form = Setting::Form::number,
          .parse = parse_in_range,
          .values = printer(variable)};
}

}  // namespace

Setting& Setting::between(double low, double high) {
  least = low;
  most = high;
  return *this;
}

Setting& Setting::required() {
  is_required = true;
  return *this;
}

Setting& Setting::affects(Effect kind) {
  effect = kind;
  return *this;
}

Setting& Setting::not_stored() {
  is_stored = false;
  return *this;
}

Setting& Setting::per_rank() {
  is_per_rank = true;
  return *this;
}

Setting& Setting::since_version(int64_t version) {
  file_version = version;
  return *this;
}

Setting& Setting::names_output(bool can_be_stdout) {
  parse = [inner = parse, can_be_stdout](const Setting& setting, std::string_view text) {
    const size_t scheme = text.find("://");
    if ((text == "-" && !can_be_stdout) || (scheme != std::string_view::npos && scheme < text.find('/')))
      throw InputError("'{0}' must be a path on this machine. If that is its name, write ./{0}", text);
    inner(setting, text);
  };
  return *this;
}

Setting& Setting::shown_as(std::string text) {
  placeholder = std::move(text);
  return *this;
}

Setting& SettingTable::add(Setting setting) {
  setting.section = section_;
  return settings_.emplace_back(std::move(setting));
}

Setting& SettingTable::count(std::string name, const Binding<int64_t>& variable, std::string help) {
  return add(quantity(std::move(name), variable, std::move(help), "N", parse_count));
}

Setting& SettingTable::bytes(std::string name, const Binding<int64_t>& variable, std::string help) {
  return add(quantity(std::move(name), variable, std::move(help), "SIZE", parse_bytes));
}

Setting& SettingTable::number(std::string name, const Binding<double>& variable, std::string help) {
  return add(quantity(std::move(name), variable, std::move(help), "X", parse_number));
}

Setting& SettingTable::duration(std::string name, const Binding<double>& seconds, std::string help) {
  return add(quantity(std::move(name), seconds, std::move(help), "TIME", parse_seconds));
}

Setting& SettingTable::text(std::string name, const Binding<std::string>& variable, std::string help) {
  return add(
      {.name = std::move(name),
       .help = std::move(help),
       .placeholder = "TEXT",
       .parse = [set = variable.set](const Setting&, std::string_view text) { set(std::string(text)); },
       .values = printer(variable)});
}

Setting& SettingTable::toggle(std::string name, bool& variable, std::string help) {
  const auto parse = [&variable](const Setting&, std::string_view text) {
    if (text != "true" && text != "false") throw InputError("'{}' is neither true nor false", text);
    variable = text == "true";
  };
  return add({.name = std::move(name),
              .help = std::move(help),
              .form = Setting::Form::toggle,
              .parse = parse,
              .values = printer(Binding<bool>(variable))});
}

Setting& SettingTable::list(std::string name, std::vector<std::string>& variable, std::string help) {
  return add({.name = std::move(name),
              .help = std::move(help),
              .placeholder = "TEXT",
              .form = Setting::Form::list,
              .parse = [&variable](const Setting&, std::string_view text) { variable.emplace_back(text); },
              .values = [&variable] { return variable; }});
}

Setting& SettingTable::add_choice(std::string name, std::vector<std::string> choices, std::string help,
                                  std::function<void(size_t)> set_index,
                                  std::function<std::optional<size_t>()> get_index) {
  const auto parse = [choices, set = std::move(set_index)](const Setting&, std::string_view text) {
    const auto found = std::ranges::find(choices, plain_spelling(text), plain_spelling);
    if (found == choices.end()) throw InputError("'{}' is not one of {}", text, fmt::join(choices, ", "));
    set(static_cast<size_t>(found - choices.begin()));
  };
  return add({.name = std::move(name),
              .help = std::move(help),
              .placeholder = fmt::format("{}", fmt::join(choices, "|")),
              .parse = parse,
              .values = [choices, get = std::move(get_index)] {
                return get() ? std::vector{choices.at(*get())} : std::vector<std::string>();
              }});
}

size_t SettingTable::index_of(std::string_view name) const {
  std::vector<std::string> names;
  for (const Setting& setting : settings_) {
    if (setting.name == name) return names.size();
    names.push_back(setting.name);
  }
  const auto is_argument = [&](const std::string& known) { return plain_spelling(known) == name; };
  if (name == "json" || name == "config" || std::ranges::any_of(names, is_argument))
    throw InputError("{} is no setting; it is an argument of its own, as the command's help shows", name);
  for (const std::string_view ours : our_names_for(name)) {
    if (const auto meant = std::ranges::find(settings_, ours, &Setting::name); meant != settings_.end()) {
      throw InputError("unknown setting {}; did you mean {}? {}", spell_setting(name), meant->spelling(),
                       spell_settings_in(meant->help))
          .about(name);
    }
  }
  if (const auto guess = closest_name(name, names)) {
    throw InputError("unknown setting {}; did you mean {}?", spell_setting(name), spell_setting(*guess))
        .about(name);
  }
  throw InputError("unknown setting {}; the command's help lists them all", spell_setting(name)).about(name);
}

const Setting& SettingTable::at(std::string_view name) const { return settings_[index_of(name)]; }

const Setting* SettingTable::given_rival(const Setting& setting) const {
  for (const std::vector<std::string>& group : exclusive_) {
    if (std::find(group.begin(), group.end(), setting.name) == group.end()) continue;
    for (const std::string& other : group) {
      if (other != setting.name && given(other)) return &at(other);
    }
  }
  return nullptr;
}

bool SettingTable::is_overridden(const Setting& setting) const {
  return std::ranges::any_of(overrides_, [&](const auto& rule) {
    return at(rule.first).source == Setting::Source::caller &&
           std::ranges::count(rule.second, setting.name) > 0;
  });
}

void SettingTable::set(std::string_view name, std::span<const std::string> values, Setting::Source source) {
  Setting& setting = settings_[index_of(name)];
  const Setting* const rival = given_rival(setting);
  if (setting.source > source || (rival != nullptr && rival->source > source)) return;
  if (source == Setting::Source::file && is_overridden(setting)) return;
  if (rival != nullptr)
    throw InputError("give {} or {}, not both", rival->spelling(), setting.spelling()).about(name);
  if (setting.form != Setting::Form::list && values.size() != 1) {
    throw InputError("{} takes one value, not {}", setting.spelling(), values.size()).about(name);
  }
  const std::vector<std::string> before = setting.values();
  try {
    for (const std::string& value : values) setting.parse(setting, value);
  } catch (const InputError& error) {
    throw InputError("{}: {}", setting.spelling(), error.what()).about(name);
  }
  setting.source = source;
  setting.is_chosen = source == Setting::Source::caller || setting.values() != before;
}

GivenSettings SettingTable::given() const {
  GivenSettings given;
  for (const Setting& setting : settings_) {
    if (setting.source != Setting::Source::none) given.names.insert(setting.name);
    if (setting.is_chosen) given.chosen.insert(setting.name);
  }
  return given;
}

void GivenSettings::note_idle(const std::string& name, std::string_view reason) const {
  if (chosen.contains(name)) warn("{} does nothing: {}", spell_setting(name), reason);
}

void SettingTable::warn_of_idle(GivenSettings given) const {
  for (const IdleRule& rule : idle_rules_) {
    if (!rule.holds()) continue;
    for (const std::string& name : rule.names) {
      given.note_idle(name, spell_settings_in(rule.reason));
      given.chosen.erase(name);
    }
  }
}

void SettingTable::check_required() const {
  for (const Setting& setting : settings_) {
    if (setting.is_required && setting.source == Setting::Source::none) {
      throw InputError("{} is required: {}", setting.spelling(), spell_settings_in(setting.help))
          .about(setting.name);
    }
  }
}

std::optional<std::string> closest_name(std::string_view typed, std::span<const std::string> candidates) {
  std::optional<std::string> best;
  size_t best_distance = std::min<size_t>(2 + typed.size() / 4, std::max<size_t>(typed.size(), 2));
  for (const std::string& candidate : candidates) {
    const bool abbreviates = typed.size() >= 3 && candidate.starts_with(typed);
    const bool qualifies = typed.ends_with('-' + candidate);  // As max-tokens does tokens.
    const size_t distance =
        abbreviates ? 1 : std::min(edit_distance(typed, candidate), qualifies ? 2 : SIZE_MAX);
    if (distance < best_distance) {
      best_distance = distance;
      best = candidate;
    }
  }
  return best;
}

}  // namespace gptsmith
