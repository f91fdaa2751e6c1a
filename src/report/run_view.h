// All that a report shows of one run.
#pragma once

#include <span>

#include "report/run_history.h"
#include "report/start_record.h"

namespace gptsmith {

struct RunView {
  // Reads the settings and the starts. Throws InputError if the folder holds no run.
  RunView(const Path& run, RunHistory log);

  std::string setting(const std::string& key) const { return settings.contains(key) ? settings.at(key) : ""; }
  // Losses compare only where this is the same. A run that does not name its tokenizer has a size of
  // vocabulary.
  bool shares_tokenizer_with(const RunView& other) const;
  // What turns its loss into bits per byte, if its log has those.
  std::optional<double> bits_per_byte_factor() const;

  Path folder;
  std::string name;
  std::string colour;
  RunHistory history;
  std::map<std::string, std::string> settings;
  std::vector<StartRecord> starts;
};

// Whether their losses must be turned into bits per byte before they are compared.
bool tokenizers_differ(std::span<const RunView> runs);

}  // namespace gptsmith
