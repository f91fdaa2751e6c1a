// The commands that need no terminal or signals, each in the file of its name.
#pragma once

#include "commands/invocation.h"

namespace gptsmith {

Command prepare_command();
Command tokenize_command();
Command plan_command();
Command bench_command();
Command report_command();
Command sample_command();
Command score_command();
Command eval_command();
Command chat_command();
Command export_command();
Command inspect_command();
Command merge_command();
Command upcycle_command();

inline std::vector<Command> shared_commands() {
  return {prepare_command(), tokenize_command(), plan_command(),   bench_command(), report_command(),
          sample_command(),  score_command(),    eval_command(),   chat_command(),  export_command(),
          inspect_command(), merge_command(),    upcycle_command()};
}

}  // namespace gptsmith
