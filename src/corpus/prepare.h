// From inputs to a data folder.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "corpus/corpus_reader.h"
#include "data/manifest.h"

namespace gptsmith {

struct PrepareSettings {
  std::vector<std::string> inputs;  // As for expand_inputs.
  std::string out;
  std::string tokenizer = "gpt2";
  CorpusOptions corpus;
  std::optional<std::string> chat_template;
  std::optional<double> val_fraction;  // Held out at the end. By default a tenth, up to kDefaultValTokens.
  bool val_each = false;               // That share of each source.
  std::optional<int64_t> val_first;    // Or this many tokens at the start.
  std::vector<std::string> val;        // Or these inputs.
  int64_t shard_tokens = 100'000'000;
  std::optional<int64_t> max_tokens;
  std::optional<int64_t> threads;  // By default, one for each core.
  GivenSettings given;

  void declare(SettingTable& table);

  // A copy with what the settings imply filled in. Throws InputError for some that cannot go together.
  PrepareSettings checked() const;
};

constexpr int64_t kDefaultValTokens = 5'000'000;

// Decoded tokens that are all scored, or all not. A long stretch has lost its middle.
struct ExampleStretch {
  std::string text;
  bool is_scored = false;
};

struct PrepareResult {
  Manifest manifest;
  ReadingLog reading;                   // The fields, and the records that were left out.
  std::vector<ExampleStretch> example;  // The first conversation to train on, or the first document's start.

  Json to_json() const;
};

// The files do not depend on the threads, nor on whether earlier calls with these settings were interrupted.
// The manifest is written last.
PrepareResult prepare(const PrepareSettings& settings);

}  // namespace gptsmith
