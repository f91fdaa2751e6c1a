#include "cli/command_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <array>

#include "cli/message_reader.h"
#include "cli/output.h"
#include "cli/ranks.h"
#include "core/error.h"
#include "io/config_file.h"

namespace gptsmith {
namespace {

// CLI11 only splits the command line. Values stay text until the table parses them, as it does a file's.
CLI::Option* offer(CLI::App& app, const Setting& flag) {
  CLI::Option* option = nullptr;
  std::string help = spell_settings_in(flag.help);
  if (flag.form == Setting::Form::toggle) {
    option = app.add_flag(flag.spelling());
  } else {
    option = app.add_option(flag.spelling())->type_name(is_positional(flag) ? "" : flag.placeholder);
    const std::vector<std::string> defaults = flag.values();
    if (defaults.size() == 1 && !defaults[0].empty()) help += " [" + defaults[0] + "]";
  }
  // A later use of a flag overrides an earlier one, so that a script's settings can be amended at the end.
  option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  if (flag.form == Setting::Form::list && is_positional(flag)) option->expected(1, -1)->allow_extra_args();
  if (!is_positional(flag)) option->group(flag.section);
  return option->description(flag.is_required ? help + " (required)" : help);
}

[[noreturn]] void refuse_extra(const SettingTable& flags, const std::string& argument) {
  if (argument.starts_with('-') && argument.find_first_not_of('-') != std::string::npos) {
    const std::string name = argument.substr(argument.find_first_not_of('-'));
    // This throws with a suggestion, unless only the dashes were wrong.
    const Setting& meant = flags.at(name.substr(0, name.find('=')));
    throw InputError("unknown flag {}; did you mean {}?", argument, meant.spelling());
  }
  for (const Setting& flag : flags.all()) {
    if (flag.name == "text" || flag.name == "prompt")
      throw InputError("unexpected argument '{}'; give a text in quotes after {}", argument, flag.spelling());
  }
  if (argument.find(' ') != std::string::npos)
    throw InputError("unexpected argument '{}'; see --help for an example", argument);
  throw InputError("unexpected argument '{}'; put text with spaces in quotes, or see --help", argument);
}

std::vector<std::string> slips_in(const CLI::App& app, const SettingTable& flags,
                                  const std::vector<std::string>& arguments) {
  std::vector<std::string> slips;
  for (const CLI::Option* option : app.get_options(std::mem_fn(&CLI::Option::nonpositional))) {
    const std::string name = option->get_name();
    const std::vector<std::string>& values = option->results();
    const auto flag = std::ranges::find(flags.all(), name, &Setting::spelling);
    if (values.size() > 1 && (flag == flags.all().end() || flag->form != Setting::Form::list)) {
      const bool could_mix = name == "--data" && app.get_option_no_throw("--mix") != nullptr;
      slips.push_back(fmt::format("{} is given {} times, and only the last, {}, counts{}", name,
                                  values.size(), values.back(), could_mix ? ". --mix takes several" : ""));
    }
    for (const std::string& value : values) {
      const bool is_flag = value.starts_with("--") && app.get_option_no_throw(value) != nullptr;
      if (is_flag && !std::ranges::search(arguments, std::array{name, value}).empty())
        slips.push_back(
            fmt::format("{0} has taken {1} as its value. If that is meant, write {0}={1}", name, value));
    }
  }
  return slips;
}

}  // namespace

std::vector<std::string> CommandLine::full_command() const {
  std::vector<std::string> command_line = arguments_;
  command_line.emplace(command_line.begin(), command_.name);
  return command_line;
}

void CommandLine::print(std::string_view text) const { print_result(text); }

bool CommandLine::shows_shades() const { return results_take_colour(); }
void CommandLine::print_shaded(std::string_view text, double depth) const {
  print_shaded_result(text, depth);
}

std::string CommandLine::with_escapes_read(std::string text) const {
  for (size_t at = text.find('\\'); at != std::string::npos && at + 1 < text.size();
       at = text.find('\\', at + 1)) {
    const size_t kind = std::string_view("nrtf\\").find(text[at + 1]);
    if (kind != std::string_view::npos) text.replace(at, 2, 1, "\n\r\t\f\\"[kind]);
  }
  return text;
}

// It is not read, since a script may run this inside a loop that reads its own input.
void CommandLine::warn_of_unread_input() const {
  int waiting = 0;
  if (isatty(STDIN_FILENO) == 0 && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0)
    warn(R"-(the text on standard input was not read. To continue it, give --prompt "$(cat)")-");
}

std::unique_ptr<Dialogue> CommandLine::open_dialogue() const { return std::make_unique<MessageReader>(); }

int CommandLine::run_on_ranks(StepSettings& settings, const std::function<int(Runtime&)>& body) const {
  return gptsmith::run_on_ranks(*this, settings, body);
}

void CommandLine::warn_of_slips() const {
  for (const std::string& slip : slips_) warn("{}", slip);
}

void CommandLine::parse_quietly(SettingTable& flags) {
  CLI::App app(std::string(command_.summary) + ".", "gptsmith " + std::string(command_.name));
  app.allow_extras()->footer("Example:\n  " + std::string(command_.example));
  app.get_formatter()->column_width(32);
  app.get_help_ptr()->description("Show this help");
  std::vector<CLI::Option*> options;
  for (const Setting& flag : flags.all()) options.push_back(offer(app, flag));
  const CLI::Option* const config =
      app.add_option("--config")
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
          ->type_name("FILE")
          ->description("TOML with the same names, or a recipe's name; flags win over it");
  app.add_flag("--json", wants_json_, "Print the result as one JSON object");

  try {
    app.parse(std::vector(arguments_.rbegin(), arguments_.rend()));
  } catch (const CLI::CallForHelp&) {
    print_result(app.help());
    throw HelpShown();
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see gptsmith {} --help", error.what(), command_.name);
  }
  for (const std::string& extra : app.remaining()) {
    if (extra != "--") refuse_extra(flags, extra);
  }

  slips_ = slips_in(app, flags, arguments_);

  auto option = options.begin();
  for (const Setting& flag : flags.all()) {
    const std::span<const std::string> values = (*option++)->results();
    if (values.empty()) continue;
    flags.set(flag.name, flag.form == Setting::Form::list ? values : values.last(1), Setting::Source::caller);
  }
  if (config->count() > 0) read_config_file(find_config(config->results().back()), flags);
  flags.check_required();
}

}  // namespace gptsmith
