#include "train/previews.h"

#include <algorithm>

namespace gptsmith {

Previews::Previews(std::shared_ptr<const Tokenizer> tokenizer, const WatchSettings& settings, int64_t context,
                   uint64_t seed)
    : tokenizer_(std::move(tokenizer)),
      every_(settings.sample_every.value()),
      request_{.tokens = settings.sample_tokens,
               .samples = settings.samples,
               .stream = RandomStream(seed, Purpose::sampling)} {
  if (tokenizer_) {
    request_.prompt = prompt_tokens(*tokenizer_, settings.sample_prompt, context);
  } else {
    request_.prompt.resize(
        std::clamp<int64_t>(std::ssize(settings.sample_prompt), 1, context));  // At the most.
  }
}

Footprint Previews::footprint(const Traits& traits, const ModelConfig& config) const {
  if (every_ == 0) return {};
  return model_footprint(traits, config, [&](const Gpt2& model) { rehearse_generation(model, request_); });
}

}  // namespace gptsmith
