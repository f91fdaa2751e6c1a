#pragma once

#include <map>

#include "backend/cuda/host/cudnn_graph.h"
#include "backend/cuda/kernels/kernels.h"

namespace gptsmith::cuda {

// Attention by cuDNN's fused kernels. cuDNN compiles one for each shape, so it gets only the kind of batch
// that repeats: bf16 sequences of one length, a multiple of 64, with no prefixes.
class CudnnAttention {
 public:
  // Throws if cuDNN cannot be loaded.
  explicit CudnnAttention(cudaStream_t stream) : cudnn_(open_cudnn(stream)) {}

  // False, with nothing done, for other batches and for those that cuDNN refuses. It warns of the latter.
  bool try_run(const Attention& op, const Queue& queue);
  bool try_run(const AttentionBackward& op, const Queue& queue);

  size_t version() const { return cudnn_->version(); }

 private:
  struct Shape {
    bool is_backward;
    int64_t sequences;
    int64_t length;
    int64_t heads;
    int64_t head_size;
    int64_t kv_heads;

    auto operator<=>(const Shape&) const = default;
    GraphSpec spec() const;
  };

  bool try_run(const AttentionBackward& op, bool is_backward, std::span<std::byte> scratch);
  CudnnGraph* graph_for(const Shape& shape, int64_t scratch_bytes);

  std::unique_ptr<Cudnn> cudnn_;
  std::map<Shape, std::unique_ptr<CudnnGraph>> graphs_;  // Null for a shape that was refused.
};

}  // namespace gptsmith::cuda
