// The commands, each in the file of its name.
#pragma once

#include "cli/call.h"

namespace gptsmith {

// data
Command prepare_command();
Command tokenize_command();

// training
Command train_command();
Command plan_command();
Command bench_command();
Command sample_command();

// models
Command export_command();
Command inspect_command();
Command merge_command();

// evaluation
Command eval_command();
Command chat_command();

}  // namespace gptsmith
