// A call of a command from a shell.
#pragma once

#include "commands/invocation.h"

namespace gptsmith {

class CommandLine final : public Invocation {
 public:
  CommandLine(const Command& command, std::vector<std::string> arguments)
      : command_(command), arguments_(std::move(arguments)) {}

  void parse_quietly(SettingTable& flags) override;
  void warn_of_slips() const override;
  bool wants_json() const override { return wants_json_; }
  void print(std::string_view text) const override;
  bool shows_shades() const override;
  void print_shaded(std::string_view text, double depth) const override;
  std::string with_escapes_read(std::string text) const override;
  void require_standard_input(std::string_view /*setting*/) const override {}
  void warn_of_unread_input() const override;
  std::unique_ptr<Dialogue> open_dialogue() const override;
  int run_on_ranks(StepSettings& settings, const std::function<int(Runtime&)>& body) const override;
  std::vector<std::string> full_command() const override;

 private:
  const Command& command_;
  std::vector<std::string> arguments_;  // Those after the command's name.
  bool wants_json_ = false;
  std::vector<std::string> slips_;
};

}  // namespace gptsmith
