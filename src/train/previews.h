#pragma once

#include <memory>

#include "infer/generate.h"
#include "train/memory_gauge.h"
#include "train/settings.h"

namespace gptsmith {

// Samples taken during a run. They draw from a random stream of their own, the same one each time, so what
// changes from one to the next is the model alone.
class Previews {
 public:
  // With no tokenizer there are no samples, but footprint() still works.
  Previews(std::shared_ptr<const Tokenizer> tokenizer, const WatchSettings& settings, int64_t context,
           uint64_t seed);

  bool is_due(int64_t step, bool is_last) const {
    return tokenizer_ && every_ > 0 && (is_last || step % every_ == 0);
  }
  std::vector<Sample> run(const Gpt2& model) const { return generate(model, *tokenizer_, request_); }
  Footprint footprint(const Traits& traits, const ModelConfig& config) const;

 private:
  std::shared_ptr<const Tokenizer> tokenizer_;
  int64_t every_;
  GenerationRequest request_;
};

}  // namespace gptsmith
