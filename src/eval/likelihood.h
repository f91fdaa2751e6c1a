// The tasks that score every token of a text.
#pragma once

#include <deque>
#include <memory>

#include "data/dataset.h"
#include "eval/task.h"

namespace gptsmith {

// Scores a split that has at least two tokens, in the windows of training. With a limit, it takes the fewest
// windows that hold that many tokens, spread evenly over the split. Reports loss and perplexity.
std::unique_ptr<Task> loss_task(const Dataset& dataset, Split split, int64_t context,
                                std::optional<int64_t> limit);

// The bytes of text in the tokens that a task scores. It reads all the passages.
double scored_bytes(const Task& task, const Tokenizer& tokenizer);

// Scores every token but the first, once. Each window ends `stride` tokens after the one before, and scores
// only those. There are at least two tokens, and 1 <= stride <= context. Also reports bits per byte.
std::unique_ptr<Task> perplexity_task(std::deque<Token> tokens, const Tokenizer& tokenizer, int64_t context,
                                      int64_t stride);
// What Task::bytes() will be for so many tokens.
int64_t perplexity_task_bytes(int64_t tokens, int64_t stride);

}  // namespace gptsmith
