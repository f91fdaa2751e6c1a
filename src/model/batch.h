// Tokens on their way into the model.
#pragma once

#include <array>
#include <vector>

#include "memory/arena.h"
#include "ops/backend.h"

namespace gptsmith {

// Two replies to one prompt: the chosen one's sequence, and right after it the rejected one's.
struct RankedPair {
  int64_t first_row = 0;
  std::array<double, 2> reference_losses{};  // Of each reply, summed over its tokens.
};

// Sequences laid end to end, with no padding. The first three vectors have one entry a token.
struct Batch {
  std::vector<int32_t> tokens;
  std::vector<int32_t> positions;
  std::vector<int32_t> targets;  // The token that should follow, or kIgnoredTarget.
  std::vector<Sequence> sequences;
  std::vector<RankedPair> pairs;  // In the order of their rows, where the data is of preferences.

  // `count` full sequences of token 0, each token scored. Rehearsals use it, and readers fill it in.
  static Batch blank(int64_t count, int64_t length);

  int64_t size() const { return std::ssize(tokens); }
  int64_t scored_tokens() const;
  // Starts a sequence wherever the position is 0.
  void find_sequences();
};

// A batch in the device's memory. The batch must outlive it.
struct DeviceBatch {
  // `most_tokens` is the size of the largest batch that the same code is given, as in RowCount.
  DeviceBatch(Backend& backend, Arena& arena, const Batch& batch, int64_t most_tokens = 0);

  RowCount rows;  // Of every activation.
  Buffer tokens;
  Buffer positions;
  Buffer targets;
  Buffer sequence_table;
  Sequences sequences;
};

// A column of indices in the device's memory.
Buffer upload_indices(Backend& backend, Arena& arena, std::span<const int32_t> indices, int64_t most_rows);

}  // namespace gptsmith
