#include "core/flags.h"

#include <fmt/format.h>

#include <cctype>
#include <numeric>

#include "core/error.h"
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
std::string plain_spelling(std::string_view word) {
  std::string plain(word.ends_with("_0") ? word.substr(0, word.size() - 2) : word);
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
Flag quantity(std::string name, const Binding<T>& variable, std::string help, std::string placeholder,
              T (*parse)(std::string_view)) {
  const auto parse_in_range = [set = variable.set, parse](const Flag& flag, std::string_view text) {
    const T value = parse(text);
    if (static_cast<double>(value) < flag.least)
      throw InputError("{} is below the least, {}", text, flag.least);
    if (static_cast<double>(value) > flag.most) throw InputError("{} is above the most, {}", text, flag.most);
    set(value);
  };
  return {.name = std::move(name),
          .help = std::move(help),
          .placeholder = std::move(placeholder),
          .form = Flag::Form::number,
          .parse = parse_in_range,
          .values = printer(variable)};
}

}  // namespace

Flag& Flag::between(double low, double high) {
  least = low;
  most = high;
  return *this;
}

Flag& Flag::required() {
  is_required = true;
  return *this;
}

Flag& Flag::shown_as(std::string text) {
  placeholder = std::move(text);
  return *this;
}

Flag& Flags::add(Flag flag) {
  flag.section = section_;
  return flags_.emplace_back(std::move(flag));
}

Flag& Flags::count(std::string name, const Binding<int64_t>& variable, std::string help) {
  return add(quantity(std::move(name), variable, std::move(help), "N", parse_count));
}

Flag& Flags::bytes(std::string name, const Binding<int64_t>& variable, std::string help) {
  return add(quantity(std::move(name), variable, std::move(help), "SIZE", parse_bytes));
}

Flag& Flags::number(std::string name, const Binding<double>& variable, std::string help) {
  return add(quantity(std::move(name), variable, std::move(help), "X", parse_number));
}

Flag& Flags::duration(std::string name, const Binding<double>& seconds, std::string help) {
  return add(quantity(std::move(name), seconds, std::move(help), "TIME", parse_seconds));
}

Flag& Flags::text(std::string name, const Binding<std::string>& variable, std::string help) {
  return add({.name = std::move(name),
              .help = std::move(help),
              .placeholder = "TEXT",
              .parse = [set = variable.set](const Flag&, std::string_view text) { set(std::string(text)); },
              .values = printer(variable)});
}

Flag& Flags::toggle(std::string name, bool& variable, std::string help) {
  const auto parse = [&variable](const Flag&, std::string_view text) {
    if (text != "true" && text != "false") throw InputError("'{}' is neither true nor false", text);
    variable = text == "true";
  };
  return add({.name = std::move(name),
              .help = std::move(help),
              .form = Flag::Form::toggle,
              .parse = parse,
              .values = printer(Binding<bool>(variable))});
}

Flag& Flags::list(std::string name, std::vector<std::string>& variable, std::string help) {
  return add({.name = std::move(name),
              .help = std::move(help),
              .placeholder = "TEXT",
              .form = Flag::Form::list,
              .parse = [&variable](const Flag&, std::string_view text) { variable.emplace_back(text); },
              .values = [&variable] { return variable; }});
}

Flag& Flags::add_choice(std::string name, std::vector<std::string> words, std::string help,
                        std::function<void(size_t)> set_index,
                        std::function<std::optional<size_t>()> get_index) {
  const auto parse = [words, set = std::move(set_index)](const Flag&, std::string_view text) {
    const auto found = std::ranges::find(words, plain_spelling(text), plain_spelling);
    if (found == words.end()) throw InputError("'{}' is not one of {}", text, fmt::join(words, ", "));
    set(static_cast<size_t>(found - words.begin()));
  };
  return add({.name = std::move(name),
              .help = std::move(help),
              .placeholder = fmt::format("{}", fmt::join(words, "|")),
              .parse = parse,
              .values = [words, get = std::move(get_index)] {
                return get() ? std::vector{words.at(*get())} : std::vector<std::string>();
              }});
}

size_t Flags::index_of(std::string_view name) const {
  std::vector<std::string> names;
  for (const Flag& flag : flags_) {
    if (flag.name == name) return names.size();
    names.push_back(flag.name);
  }
  const auto is_argument = [&](const std::string& known) { return plain_spelling(known) == name; };
  if (name == "json" || name == "config" || std::ranges::any_of(names, is_argument))
    throw InputError("{} is no setting; it has its own place on the command line, which --help shows", name);
  if (const auto guess = closest_word(name, names)) {
    throw InputError("unknown setting --{}; did you mean {}?", name, at(*guess).spelling());
  }
  throw InputError("unknown setting --{}; --help lists them all", name);
}

const Flag& Flags::at(std::string_view name) const { return flags_[index_of(name)]; }

const Flag* Flags::given_rival(const Flag& flag) const {
  for (const std::vector<std::string>& group : exclusive_) {
    if (std::find(group.begin(), group.end(), flag.name) == group.end()) continue;
    for (const std::string& other : group) {
      if (other != flag.name && given(other)) return &at(other);
    }
  }
  return nullptr;
}

bool Flags::is_overridden(const Flag& flag) const {
  return std::ranges::any_of(overrides_, [&](const auto& rule) {
    return at(rule.first).source == Flag::Source::command_line &&
           std::ranges::count(rule.second, flag.name) > 0;
  });
}

void Flags::set(std::string_view name, std::span<const std::string> values, Flag::Source source) {
  Flag& flag = flags_[index_of(name)];
  const Flag* const rival = given_rival(flag);
  if (flag.source > source || (rival != nullptr && rival->source > source)) return;
  if (source == Flag::Source::file && is_overridden(flag)) return;
  if (rival != nullptr) throw InputError("give {} or {}, not both", rival->spelling(), flag.spelling());
  if (flag.form != Flag::Form::list && values.size() != 1) {
    throw InputError("{} takes one value, not {}", flag.spelling(), values.size());
  }
  try {
    for (const std::string& value : values) flag.parse(flag, value);
  } catch (const InputError& error) {
    throw InputError("{}: {}", flag.spelling(), error.what());
  }
  flag.source = source;
}

void Flags::check_required() const {
  for (const Flag& flag : flags_) {
    if (flag.is_required && flag.source == Flag::Source::none) {
      throw InputError("{} is required: {}", flag.spelling(), flag.help);
    }
  }
}

std::optional<std::string> closest_word(std::string_view word, std::span<const std::string> candidates) {
  std::optional<std::string> best;
  size_t best_distance = std::min<size_t>(2 + word.size() / 4, std::max<size_t>(word.size(), 2));
  for (const std::string& candidate : candidates) {
    const bool abbreviates = word.size() >= 3 && candidate.starts_with(word);
    const bool qualifies = word.ends_with('-' + candidate);  // As max-tokens does tokens.
    const size_t distance =
        abbreviates ? 1 : std::min(edit_distance(word, candidate), qualifies ? 2 : SIZE_MAX);
    if (distance < best_distance) {
      best_distance = distance;
      best = candidate;
    }
  }
  return best;
}

}  // namespace gptsmith
