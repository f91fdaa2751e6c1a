// The main pass of `prepare`: from batches of text to written ids.
#pragma once

#include <span>

#include "corpus/prepare.h"
#include "corpus/unfinished_folder.h"

namespace gptsmith {

// The ids written so far, and the means to make them last.
class PrepareOutput {
 public:
  // Continues from the folder's earlier progress, if it has any.
  PrepareOutput(const PrepareSettings& settings, UnfinishedFolder& folder, int64_t vocab_size);

  void save();

  PrepareProgress progress;
  ShardWriter tokens;
  ShardWriter marks;

 private:
  UnfinishedFolder* folder_;
};

// Encodes and appends all that output.progress does not cover yet, and saves now and then.
void encode_corpus(const PrepareSettings& settings, std::span<const Input> inputs, const Tokenizer& tokenizer,
                   PrepareOutput& output);

}  // namespace gptsmith
