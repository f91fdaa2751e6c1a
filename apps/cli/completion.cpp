// Completion scripts, made from the flags that the commands declare.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/console.h"
#include "cli/output.h"
#include "cli/program_commands.h"

namespace gptsmith {
namespace {

// A flag's choices are its placeholder, as in adamw|muon.
std::string choices_of(const Setting& flag) {
  std::string words = flag.placeholder.find('|') == std::string::npos ? "" : flag.placeholder;
  std::ranges::replace(words, '|', ' ');
  return words;
}

// Where it offers nothing, the shell falls back to file names.
std::string bash_script() {
  std::string names;
  std::string choices;
  std::string flags;
  for (const Command& command : all_commands()) {
    names += fmt::format("{} ", command.name);
    flags += fmt::format("    {},*,-*) words='--help --config --json", command.name);
    for_each_flag(command, [&](const Setting& flag) {
      if (!is_positional(flag)) flags += ' ' + flag.spelling();
      if (const std::string words = choices_of(flag); !words.empty())
        choices += fmt::format("    {},{},*) words='{}' ;;\n", command.name,
                               is_positional(flag) ? command.name : flag.spelling(), words);
    });
    flags += "' ;;\n";
  }
  return fmt::format(R"(_gptsmith() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD-1]}} words=
  if [ "$word" = = ]; then word=; elif [ "$before" = = ]; then before=${{COMP_WORDS[COMP_CWORD-2]}}; fi
  case ${{COMP_WORDS[1]}},$before,$word in
{}{}  esac
  if [ "$COMP_CWORD" = 1 ]; then words='{}--help --version'; fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _gptsmith gptsmith
)",
                     choices, flags, names);
}

std::string fish_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted += (c == '\'' || c == '\\' ? "\\" : "") + std::string(1, c);
  return quoted + "'";
}

std::string fish_script() {
  std::string script;
  for (const Command& command : all_commands()) {
    script += fmt::format("complete -c gptsmith -n __fish_use_subcommand -f -a {} -d {}\n", command.name,
                          fish_quoted(command.summary));
    const std::string start =
        fmt::format("complete -c gptsmith -n '__fish_seen_subcommand_from {}'", command.name);
    script += fmt::format("{0} -l help\n{0} -l json\n{0} -l config -r\n", start);
    for_each_flag(command, [&](const Setting& flag) {
      if (is_positional(flag)) return;
      const std::string words = choices_of(flag);
      const std::string value = words.empty() ? " -r" : " -x -a " + fish_quoted(words);
      script +=
          fmt::format("{} -l {}{} -d {}\n", start, flag.name, flag.form == Setting::Form::toggle ? "" : value,
                      fish_quoted(spell_settings_in(flag.help)));
    });
  }
  return script;
}

int run_completion(Invocation& invocation) {
  enum class Shell : uint8_t { bash, zsh, fish };
  std::optional<Shell> shell;
  SettingTable flags;
  flags.choice("SHELL", shell, {"bash", "zsh", "fish"}, "bash, zsh or fish").required();
  invocation.parse(flags);
  std::string script = shell == Shell::fish ? fish_script() : bash_script();
  if (shell == Shell::zsh) script.insert(0, "autoload -U +X bashcompinit && bashcompinit\n");
  if (invocation.wants_json()) {
    invocation.print_json({{"script", script}});
  } else {
    print_result(script);
  }
  return 0;
}

}  // namespace

Command completion_command() {
  return {.name = "completion",
          .summary = "Print the script that makes a shell complete commands and flags",
          .example = "source <(gptsmith completion bash)",
          .run = run_completion};
}

}  // namespace gptsmith
