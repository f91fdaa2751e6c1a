// All of the program's commands.
#pragma once

#include "commands/commands.h"

namespace gptsmith {

Command train_command();
Command completion_command();

inline std::vector<Command> all_commands() {
  std::vector<Command> commands = shared_commands();
  commands.insert(commands.begin() + 2, train_command());
  commands.push_back(completion_command());
  return commands;
}

}  // namespace gptsmith
