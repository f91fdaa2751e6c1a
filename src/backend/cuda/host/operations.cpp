// Each operation as a series of kernels, and each kernel by the fastest path that takes it.
#include "backend/cuda/hopper/hopper.h"
#include "backend/cuda/host/gpu_backend.h"
#include "backend/cuda/host/status.h"
#include "backend/cuda/scratch.h"
#include "ops/cost.h"

namespace gptsmith::cuda {
namespace {

template <typename Op>
constexpr bool kIsAttention = std::is_same_v<Op, Attention> || std::is_same_v<Op, AttentionBackward>;

// How the timeline lists a kernel.
struct Listing {
  std::string label;
  double flops = 0;
};

Listing listing_of(const Operation& op) { return {std::string(name_of(op)), cost_of(op).flops}; }
Listing listing_of(const Linear& op) { return {"product and GELU", cost_of(op).flops}; }
Listing listing_of(const InputGradient& op) {
  return {"product and GELU backward", 2 * static_cast<double>(op.d_out.rows * op.weight.count())};
}
Listing listing_of(const CrossEntropy& /*op*/) { return {"cross-entropy"}; }
Listing listing_of(const ColumnSums& op) { return {fmt::format("sums of {} columns", op.input.columns)}; }

Listing listing_of(const Product& op) {
  return {fmt::format("[{} x {}]{} [{} x {}]{}", op.left.rows, op.left.columns, op.transpose_left ? "'" : "",
                      op.right.rows, op.right.columns, op.transpose_right ? "'" : ""),
          2 * static_cast<double>(op.out.rows * op.columns() * op.depth())};
}

Tensor addend_for(const Tensor& gradient, Write write) {
  return write == Write::accumulate ? gradient : Tensor{};
}

// Without gradients the logits can be f32, half as many rows at a time. That matters for scoring GPT-2's own
// weights, whose logits lie near -100, where bf16 values lie 0.5 apart.
Tensor logits_space(const HeadLoss& op, const Queue& queue) {
  if (op.d_hidden || op.teacher_hidden || op.logits.dtype == DType::f32) return op.logits;
  const bool fits = op.logits.rows >= 2 && reinterpret_cast<uintptr_t>(op.logits.data) % sizeof(float) == 0;
  if (fits) return {op.logits.data, DType::f32, op.logits.rows / 2, op.logits.columns};
  return {queue.scratch.last(op.logits.columns * sizeof(float)).data(), DType::f32, 1, op.logits.columns};
}

}  // namespace

template <typename Op, typename Work>
void GpuBackend::timed(const Op& op, const Work& work) {
  if (!timeline_) return work();
  auto [label, flops] = listing_of(op);
  timeline_->time(std::move(label), flops, work);
}

template <typename Op>
bool GpuBackend::try_on_hopper(const Op& op) {
  if (!uses_hopper_ || !kernels::hopper::suits(op)) return false;
  timed(op, [&] { kernels::hopper::run(op, queue_); });
  return true;
}

template <typename Op>
void GpuBackend::launch(const Op& op) {
  if constexpr (kIsAttention<Op>) {
    if (try_on_hopper(op)) return;
  }
  timed(op, [&] {
    if constexpr (kIsAttention<Op>) {
      if (cudnn_ && cudnn_->try_run(op, queue_)) return;
    } else if constexpr (std::is_same_v<Op, Product>) {
      if (cublas_ && cublas_->try_run(op, queue_)) return;
    }
    kernels::run(op, queue_);
  });
}

template <typename Op>
void GpuBackend::enqueue(const Op& op) {
  launch(op);
}

void GpuBackend::enqueue(const Linear& op) {
  const bool is_in_out = op.layout == WeightLayout::in_out;
  if (is_in_out && op.bias && try_on_hopper(op)) return;
  ConstTensor bias = op.bias;
  if (bias && bias.dtype != op.out.dtype) {
    const Tensor rounded{&queue_.scratch[matmul_scratch(op.out.count())], op.out.dtype, 1, op.bias.columns};
    launch(Copy{.source = op.bias, .target = rounded});
    bias = rounded;
  }
  launch(Product{.left = op.input,
                 .right = op.weight,
                 .transpose_right = !is_in_out,
                 .bias = bias,
                 .addend = op.residual,
                 .out = op.out});
  if (op.activated) launch(Gelu{.input = op.out, .out = op.activated});
}

// The input's gradient comes last, because it may overwrite the input.
void GpuBackend::enqueue(const LinearBackward& op) {
  const bool is_in_out = op.layout == WeightLayout::in_out;
  if (op.d_bias) launch(ColumnSums{.input = op.d_out, .out = op.d_bias, .write = op.write});
  if (op.d_weight) {
    launch(Product{.left = is_in_out ? op.input : op.d_out,
                   .transpose_left = true,
                   .right = is_in_out ? op.d_out : op.input,
                   .addend = addend_for(op.d_weight, op.write),
                   .out = op.d_weight});
  }
  if (!op.d_input) return;
  if (is_in_out && try_on_hopper(InputGradient{op.d_out, op.weight, op.gelu_input, op.d_input})) return;
  launch(Product{.left = op.d_out, .right = op.weight, .transpose_right = is_in_out, .out = op.d_input});
  if (op.gelu_input) launch(GeluBackward{.input = op.gelu_input, .gradient = op.d_input});
}

void GpuBackend::enqueue(const Logits& op) {
  const ConstTensor table = op.token_table.slice_rows(0, std::min(op.token_table.rows, op.out.columns));
  launch(Product{.left = op.hidden, .right = table, .transpose_right = true, .out = op.out});
}

void GpuBackend::enqueue(const HeadLoss& op) {
  const Tensor space = logits_space(op, queue_);
  for (int64_t first = 0; first < op.hidden.rows; first += space.rows) {
    const int64_t rows = std::min(space.rows, op.hidden.rows - first);
    const ConstTensor hidden = op.hidden.slice_rows(first, rows);
    const Tensor logits = space.slice_rows(0, rows);
    enqueue(Logits{.hidden = hidden, .token_table = op.token_table, .vocab = op.vocab, .out = logits});
    const auto part_of = [&](const auto& optional) {
      return optional ? optional.slice_rows(first, rows) : optional;
    };
    const Tensor teacher_logits = op.teacher_hidden ? op.teacher_logits.slice_rows(0, rows) : Tensor{};
    if (teacher_logits)
      enqueue(Logits{part_of(op.teacher_hidden), op.teacher_table, op.vocab, teacher_logits});
    launch(CrossEntropy{.logits = logits,
                        .vocab = op.vocab,
                        .targets = op.targets.slice_rows(first, rows),
                        .losses = op.losses.slice_rows(first, rows),
                        .predictions = part_of(op.predictions),
                        .to_gradient = static_cast<bool>(op.d_hidden),
                        .scale = op.scale,
                        .weights = part_of(op.weights),
                        .teacher_logits = teacher_logits,
                        .sample = {op.sample.log_weights, part_of(op.sample.target_logits),
                                   part_of(op.sample.d_target_logits)}});
    if (!op.d_hidden) continue;
    launch(Product{.left = logits, .right = op.token_table, .out = op.d_hidden.slice_rows(first, rows)});
    if (!op.d_token_table) continue;
    launch(Product{.left = logits,
                   .transpose_left = true,
                   .right = hidden,
                   .addend = addend_for(op.d_token_table, first == 0 ? op.write : Write::accumulate),
                   .out = op.d_token_table});
  }
}

void GpuBackend::enqueue(const Multiply& op) {
  launch(Product{.left = op.left,
                 .transpose_left = op.transpose_left,
                 .right = op.right,
                 .transpose_right = op.transpose_right,
                 .addend = op.addend,
                 .out = op.out,
                 .scale = op.scale,
                 .addend_scale = op.addend_scale});
}

void GpuBackend::enqueue(const LowRankProduct& op) {
  launch(Product{.left = op.left,
                 .transpose_left = op.transpose_left,
                 .right = op.right,
                 .transpose_right = op.transpose_right,
                 .addend = addend_for(op.out, op.write),
                 .out = op.out,
                 .scale = op.scale});
}

void GpuBackend::enqueue(const Zero& op) {
  check(cudaMemsetAsync(op.target.data, 0, op.target.bytes(), stream()), "clear a tensor");
}

void GpuBackend::dispatch(const Operation& operation) {
  std::visit([this](const auto& op) { enqueue(op); }, operation);
}

}  // namespace gptsmith::cuda
