// The shape of a GPT-2.
#pragma once

#include <string_view>

#include "core/integers.h"

namespace gptsmith {

struct ModelConfig {
  int64_t layers = 12;
  int64_t heads = 12;
  int64_t width = 768;
  int64_t context = 1024;
  int64_t vocab = 50257;  // Without padding.
  float norm_epsilon = 1e-5F;

  int64_t mlp_width() const { return 4 * width; }
  int64_t parameter_count() const;
  // Arithmetic in the matrix products of a forward and backward pass, for one token of a `window`-token row.
  double training_flops_per_token(int64_t window) const;

  // Throws InputError if the shape is impossible or past the limits below.
  void check() const;

  bool operator==(const ModelConfig&) const = default;
};

// Within these limits no size overflows 64 bits.
constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxWidth = 65536;
constexpr int64_t kMaxContext = 1 << 20;
constexpr int64_t kMaxVocab = 1 << 20;

// gpt2, gpt2-medium, gpt2-large or gpt2-xl. Throws InputError for any other name.
ModelConfig named_size(std::string_view name);

}  // namespace gptsmith
