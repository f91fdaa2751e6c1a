#include "formats/sizes.h"

#include "core/error.h"
#include "text/vocabulary.h"

namespace gptsmith {

ModelConfig named_size(std::string_view name) {
  const auto of = [](int64_t layers, int64_t heads) {
    return ModelConfig{
        .layers = layers, .heads = heads, .width = 64 * heads, .context = 1024, .vocab = kGpt2VocabSize};
  };
  if (name == "gpt2") return of(12, 12);
  if (name == "gpt2-medium") return of(24, 16);
  if (name == "gpt2-large") return of(36, 20);
  if (name == "gpt2-xl") return of(48, 25);
  throw InputError("[[size]]: '{}' is not one of gpt2, gpt2-medium, gpt2-large, gpt2-xl", name);
}

ModelConfig default_size() { return named_size("gpt2"); }

}  // namespace gptsmith
