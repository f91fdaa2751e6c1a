// The tasks that score every token of a text.
#pragma once

#include <memory>

#include "data/windows.h"
#include "eval/task.h"

namespace gptsmith {

// Scores `count` of the windows, spread evenly over them, or all if there are no more. They are unshuffled
// and `context` long. Reports loss and perplexity.
std::unique_ptr<Task> loss_task(Windows windows, int64_t context, int64_t count);

// Scores every token but the first, once. Each window ends `stride` tokens after the one before, and scores
// only those. There are at least two tokens, and 1 <= stride <= context. Also reports bits per byte.
std::unique_ptr<Task> perplexity_task(std::vector<Token> tokens, const Tokenizer& tokenizer, int64_t context,
                                      int64_t stride);

}  // namespace gptsmith
