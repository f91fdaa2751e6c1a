#include "backend/cuda/host/cudnn_attention.h"

#include <algorithm>
#include <cmath>

#include "backend/cuda/scratch.h"
#include "core/error.h"
#include "core/events.h"

namespace gptsmith::cuda {
namespace {

bool suits_cudnn(const AttentionBackward& op) {
  const int64_t length = op.sequences.on_host.front().length;
  const int64_t head_size = op.out.columns / op.heads;
  const auto is_alike = [&](const Sequence& other) {
    return other.length == length && other.prefix_length == 0;
  };
  const auto is_aligned = [](const ConstTensor& tensor) {
    return reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0;
  };
  return op.qkv.dtype == DType::bf16 && length % 64 == 0 && head_size % 8 == 0 && head_size <= 128 &&
         std::ranges::all_of(op.sequences.on_host, is_alike) &&
         std::ranges::all_of(std::array<ConstTensor, 5>{op.qkv, op.out, op.log_sum_exp, op.d_out, op.d_qkv},
                             is_aligned);
}

std::array<void*, kPorts> addresses_from(const AttentionBackward& op, int64_t first_row) {
  const auto at = [&](const ConstTensor& tensor, int64_t part = 0) -> void* {
    if (!tensor) return nullptr;
    const int64_t kv_width = (op.qkv.columns - op.out.columns) / 2;
    const int64_t column = part == 0 ? 0 : op.out.columns + (part - 1) * kv_width;
    // NOLINTNEXTLINE(*-const-cast): cuDNN takes its inputs and outputs in one table.
    return const_cast<std::byte*>(tensor.slice(first_row * tensor.columns + column, 1).data);
  };
  return {at(op.qkv, 0), at(op.qkv, 1),   at(op.qkv, 2),   at(op.out),     at(op.log_sum_exp),
          at(op.d_out),  at(op.d_qkv, 0), at(op.d_qkv, 1), at(op.d_qkv, 2)};
}

}  // namespace

GraphSpec CudnnAttention::Shape::spec() const {
  const auto in_rows_of = [&](int64_t own_heads, int64_t columns) {
    return PortLayout{{sequences, own_heads, length, head_size}, {length * columns, head_size, columns, 1}};
  };
  const PortLayout query = in_rows_of(heads, (heads + 2 * kv_heads) * head_size);
  const PortLayout key = in_rows_of(kv_heads, (heads + 2 * kv_heads) * head_size);
  const PortLayout plain = in_rows_of(heads, heads * head_size);
  const PortLayout statistics{{sequences, heads, length, 1}, {heads * length, length, 1, 1}};
  return {.is_backward = is_backward,
          .scale = 1 / std::sqrt(static_cast<float>(head_size)),
          .layouts = {query, key, key, plain, statistics, plain, query, key, key}};
}

bool CudnnAttention::try_run(const Attention& op, const Queue& queue) {
  return try_run({.qkv = op.qkv,
                  .sequences = op.sequences,
                  .heads = op.heads,
                  .out = op.out,
                  .log_sum_exp = op.log_sum_exp,
                  .kv_heads = op.kv_heads},
                 false, queue.scratch);
}

bool CudnnAttention::try_run(const AttentionBackward& op, const Queue& queue) {
  return try_run(op, true, queue.scratch);
}

bool CudnnAttention::try_run(const AttentionBackward& op, bool is_backward, std::span<std::byte> scratch) {
  if (!suits_cudnn(op)) return false;
  const int64_t sequences = std::ssize(op.sequences.on_host);
  Shape shape{is_backward, sequences, op.qkv.rows / sequences, op.heads, op.out.columns / op.heads,
              op.kv_heads};
  if (is_backward) {
    // Equal groups need only one graph.
    const int64_t each = cudnn_backward_bytes(op, shape.length, shape.length);
    shape.sequences = std::min(sequences, (std::ssize(scratch) - kCudnnFixedScratch) / each);
    if (shape.sequences == 0) {
      if (graphs_.try_emplace(shape).second)
        warn("cuDNN's backward pass needs too much workspace at {} tokens, so slower kernels will do it",
             shape.length);
      return false;
    }
    while (sequences % shape.sequences != 0) --shape.sequences;
  }
  CudnnGraph* graph = graph_for(shape, std::ssize(scratch));
  if (graph == nullptr) return false;
  for (int64_t first = 0; first < sequences; first += shape.sequences) {
    graph->run(addresses_from(op, first * shape.length), scratch.data());
  }
  return true;
}

CudnnGraph* CudnnAttention::graph_for(const Shape& shape, int64_t scratch_bytes) {
  auto [entry, is_new] = graphs_.try_emplace(shape);
  std::unique_ptr<CudnnGraph>& graph = entry->second;
  if (is_new) {
    try {
      graph = cudnn_->build(shape.spec());
      if (graph->workspace_bytes() > scratch_bytes)
        throw Error("it asks for more workspace than was planned");
    } catch (const std::exception& refusal) {
      graph.reset();
      warn("cuDNN cannot do attention on {} x {} tokens, so slower kernels will: {}", shape.sequences,
           shape.length, refusal.what());
    }
  }
  return graph && graph->workspace_bytes() <= scratch_bytes ? graph.get() : nullptr;
}

}  // namespace gptsmith::cuda
