// Settings, each declared once. One declaration serves the command line, --help, config files and the record
// that a run keeps of itself.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/integers.h"

namespace gptsmith {

// A variable that a flag is bound to: a T, whose value is the default, or an optional T.
template <typename T>
struct Binding {
  template <typename Variable>
  Binding(Variable& variable)  // NOLINT(google-explicit-constructor): callers pass the variable itself.
    requires(std::is_same_v<Variable, T> || std::is_same_v<Variable, std::optional<T>>)
      : set([&variable](T value) { variable = std::move(value); }),
        get([&variable] { return std::optional<T>(variable); }) {}

  std::function<void(T)> set;
  std::function<std::optional<T>()> get;
};

struct Flag {
  enum class Form : uint8_t { number, text, toggle, list };
  enum class Source : uint8_t { none, stored_run, file, command_line };

  std::string name;  // Without dashes. A positional argument's is in capitals.
  std::string help;
  std::string section;
  std::string placeholder;  // What stands for the value in --help.
  Form form = Form::text;
  std::function<void(const Flag&, std::string_view)> parse;  // Throws InputError. A list appends.
  std::function<std::vector<std::string>()> values;          // Text that parses back exactly; none if unset.
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();
  bool is_required = false;
  Source source = Source::none;

  bool is_positional() const { return name.front() >= 'A' && name.front() <= 'Z'; }
  std::string spelling() const { return is_positional() ? name : "--" + name; }

  Flag& at_least(double value) { return between(value, most); }
  Flag& between(double low, double high);
  Flag& required();
  Flag& shown_as(std::string text);
};

// The bound variables must outlive this.
class Flags {
 public:
  // The heading in --help for the flags declared from here on.
  void section(std::string title) { section_ = std::move(title); }

  // The spellings of values are those of core/units.h.
  Flag& count(std::string name, const Binding<int64_t>& variable, std::string help);
  Flag& bytes(std::string name, const Binding<int64_t>& variable, std::string help);
  Flag& number(std::string name, const Binding<double>& variable, std::string help);
  Flag& duration(std::string name, const Binding<double>& seconds, std::string help);
  Flag& text(std::string name, const Binding<std::string>& variable, std::string help);
  Flag& toggle(std::string name, bool& variable, std::string help);
  Flag& list(std::string name, std::vector<std::string>& variable, std::string help);

  // `words` spells the enumeration's values, in their order from zero.
  template <typename Enum>
  Flag& choice(std::string name, Enum& variable, std::vector<std::string> words, std::string help) {
    return add_choice(
        std::move(name), std::move(words), std::move(help),
        [&variable](size_t index) { variable = static_cast<Enum>(index); },
        [&variable] { return std::optional(static_cast<size_t>(variable)); });
  }
  template <typename Enum>
  Flag& choice(std::string name, std::optional<Enum>& variable, std::vector<std::string> words,
               std::string help) {
    return add_choice(
        std::move(name), std::move(words), std::move(help),
        [&variable](size_t index) { variable = static_cast<Enum>(index); },
        [&variable] { return variable ? std::optional(static_cast<size_t>(*variable)) : std::nullopt; });
  }

  // At most one of these may be given. One on the command line overrides all of them in a file.
  void exclusive(std::vector<std::string> names) { exclusive_.push_back(std::move(names)); }

  // If `name` is on the command line, a file's values for the `others` are passed over.
  void overrides(std::string name, std::vector<std::string> others) {
    overrides_.emplace_back(std::move(name), std::move(others));
  }

  // Parses `values` into the flag's variable, unless the command line has already decided it.
  // An unknown name, a bad value or a clash is an InputError that names the flag.
  void set(std::string_view name, std::span<const std::string> values, Flag::Source source);
  void check_required() const;

  bool given(std::string_view name) const { return at(name).source != Flag::Source::none; }
  const Flag& at(std::string_view name) const;
  const std::deque<Flag>& all() const { return flags_; }

 private:
  Flag& add(Flag flag);
  Flag& add_choice(std::string name, std::vector<std::string> words, std::string help,
                   std::function<void(size_t)> set_index, std::function<std::optional<size_t>()> get_index);
  size_t index_of(std::string_view name) const;
  const Flag* given_rival(const Flag& flag) const;
  bool is_overridden(const Flag& flag) const;

  std::deque<Flag> flags_;
  std::vector<std::vector<std::string>> exclusive_;
  std::vector<std::pair<std::string, std::vector<std::string>>> overrides_;
  std::string section_ = "Options";
};

// The candidate that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> closest_word(std::string_view word, std::span<const std::string> candidates);

}  // namespace gptsmith
