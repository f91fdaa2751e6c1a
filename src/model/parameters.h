// The one table of the model's parameters. Weights, gradients and optimizer state are flat buffers laid out
// by it, and files, weight decay and reduction buckets follow from it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "model/config.h"

namespace gptsmith {

// A linear layer's matrix or a norm's gain, with its bias.
struct Affine {
  Tensor weight;
  Tensor bias;
};

struct BlockParameters {
  Affine attention_norm;
  Affine qkv;            // [C, 3C]
  Affine attention_out;  // [C, C]
  Affine mlp_norm;
  Affine mlp_up;    // [C, 4C]
  Affine mlp_down;  // [4C, C]
};

// Views of all the weights, or of all their gradients.
struct Parameters {
  Tensor token_table;     // [V or padded_vocab(V), C]. It is also the head.
  Tensor position_table;  // [context, C]
  std::vector<BlockParameters> blocks;
  Affine final_norm;
};

struct ParameterInfo {
  std::string name;        // Hugging Face's, without "transformer.".
  bool is_matrix = false;  // Matrices decay and may have a narrow copy. The rest are one-row vectors.
  int64_t rows = 1;        // As in files.
  int64_t columns = 0;
  int64_t padded_rows = 1;  // As in memory.
  float mean = 0;           // The initial values are normal(mean, deviation).
  float deviation = 0;
  int64_t offset = 0;  // Into a flat buffer, in elements. A multiple of 64.

  int64_t count() const { return rows * columns; }
  Tensor in(const Tensor& flat) const { return flat.view(offset, padded_rows, columns); }
};

// A stretch of the flat buffer whose gradients are finished at the same moment of the backward pass.
// Both ends are multiples of kSummaryBlock, and its matrices come first.
struct ParameterGroup {
  int64_t begin = 0;
  int64_t matrices_end = 0;
  int64_t end = 0;
};

class ParameterTable {
 public:
  explicit ParameterTable(const ModelConfig& config);

  const ModelConfig& config() const { return config_; }
  const std::vector<ParameterInfo>& entries() const { return entries_; }
  // The embeddings, then each block, then the final norm.
  const std::vector<ParameterGroup>& groups() const { return groups_; }
  // The length of a flat buffer. Its padding is zero and stays zero.
  int64_t size() const { return groups_.back().end; }

  Parameters bind(const std::function<Tensor(const ParameterInfo&)>& locate) const;
  // Views into flat buffers: matrices from `narrow` if it is present, and all else from `flat`.
  Parameters bind(const Tensor& flat, const Tensor& narrow = {}) const;

 private:
  ModelConfig config_;
  std::vector<ParameterInfo> entries_;
  std::vector<ParameterGroup> groups_;
};

}  // namespace gptsmith
