// A tokenizer's pre-tokenizer: what cuts text into the pieces whose bytes are merged.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "text/pieces.h"
#include "text/vocabulary.h"

namespace gptsmith {

// Immutable, so threads may share one.
class Splitter {
 public:
  // `text` starts with the batch's first piece, and may go on past its last.
  using Visit = std::function<void(std::string_view text, const PieceBatch& batch)>;

  // Throws InputError for a pattern that does not compile.
  explicit Splitter(std::span<const SplitStep> steps);

  void split(std::string_view text, const Visit& visit) const;

 private:
  class Pattern;
  class Collector;

  struct Step {
    SplitStep::Kind kind;
    std::shared_ptr<const Pattern> pattern;
  };

  std::vector<Step> steps_;
};

}  // namespace gptsmith
