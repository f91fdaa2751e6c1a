// One call of a command: its settings in, and its result out. The program and the Python module each have
// their own kind.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/settings.h"
#include "io/json.h"

namespace gptsmith {

class Invocation;
class Runtime;
struct StepSettings;

struct Command {
  std::string_view name;
  std::string_view summary;
  std::string_view example;
  int (*run)(Invocation& invocation);  // Returns the exit status.
};

// Ends a command without error once its settings have been shown.
struct HelpShown : std::exception {};

// The user's side of a chat.
class Dialogue {
 public:
  virtual ~Dialogue() = default;

  // Nothing at the end.
  virtual std::optional<std::string> next() = 0;
  virtual bool is_interactive() const { return false; }
  // Whether the reply to the last message should stop.
  virtual bool was_interrupted() const { return false; }
};

class Invocation {
 public:
  virtual ~Invocation() = default;

  // Fills the settings' variables from the call, and then from its config file. Throws InputError or
  // HelpShown. It warns of slips, and of settings that do nothing.
  void parse(SettingTable& flags);
  // The same with no warning, for a command that knows only later what is idle, or whether its rank is heard.
  virtual void parse_quietly(SettingTable& flags) = 0;
  // Of flags that were given twice, or taken as another's value.
  virtual void warn_of_slips() const {}

  // If so, the result must be exactly one print_json().
  virtual bool wants_json() const { return true; }
  // A part of the result. It adds no newline.
  virtual void print(std::string_view text) const = 0;
  // Whether print_shaded() shows. It gives the text a background, from none at 0 to the deepest at 1.
  virtual bool shows_shades() const { return false; }
  virtual void print_shaded(std::string_view text, double /*depth*/) const { print(text); }
  void print_json(const Json& result) const;

  // Throws if the caller has given up. Ctrl-C simply ends the program.
  virtual void check_interrupted() const {}
  // For a setting whose value is text. A shell makes it awkward to type a line end.
  virtual std::string with_escapes_read(std::string text) const { return text; }
  // Call it before reading standard input in place of that setting. It throws InputError if there is none.
  virtual void require_standard_input(std::string_view setting) const;
  virtual void warn_of_unread_input() const {}
  virtual std::unique_ptr<Dialogue> open_dialogue() const { return nullptr; }
  // Runs `body` on each of the ranks that the settings ask for, and returns the exit status.
  virtual int run_on_ranks(StepSettings& settings, const std::function<int(Runtime&)>& body) const;
  // The command's name and its arguments, for a run's record.
  virtual std::vector<std::string> full_command() const { return {}; }
};

// Visits the settings that a command declares, without running it.
void for_each_flag(const Command& command, const std::function<void(const Setting&)>& visit);

// A positional argument's name is in capitals.
inline bool is_positional(std::string_view name) {
  return !name.empty() && name.front() >= 'A' && name.front() <= 'Z';
}
inline bool is_positional(const Setting& setting) { return is_positional(setting.name); }

}  // namespace gptsmith
