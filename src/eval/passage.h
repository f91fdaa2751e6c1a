// Text on its way to being scored.
#pragma once

#include <span>
#include <vector>

#include "model/batch.h"
#include "text/vocabulary.h"

namespace gptsmith {

// Asks how likely `target` is after the token in `row`.
struct Probe {
  int32_t row = 0;
  Token target = 0;
  int64_t outcome = 0;  // Which continuation the answer counts towards.
};

// Sequences that go through the model together, and what to ask of them. The batch has no targets.
struct Passage {
  Batch batch;
  std::vector<Probe> probes;

  // The rows that it takes in the blocks or in the head, whichever is more.
  int64_t size() const { return std::max<int64_t>(batch.size(), std::ssize(probes)); }

  // Adds a sequence that attends to the `prefix` first rows, and whose positions go on from theirs.
  void add_sequence(std::span<const Token> tokens, int32_t prefix = 0);
  void append(const Passage& other, int64_t first_outcome);
};

// Scores text[first_scored] onward, with first_scored at least 1. A passage holds at most `context` tokens,
// so the start of a longer text is left out, and more than `context` scored tokens take several passages.
std::vector<Passage> continuation_passages(std::span<const Token> text, int64_t first_scored,
                                           int64_t context);

// Scores ending i, after `start`, as outcome i. Where all fit the context, `start` is computed only once.
// Neither `start` nor an ending is empty.
std::vector<Passage> choice_passages(std::span<const Token> start,
                                     std::span<const std::vector<Token>> endings, int64_t context);

}  // namespace gptsmith
