// One batch's way through the model, and the helpers that sublayers are written in. Each helper is about one
// operation: it finds the weights, takes the memory and runs it. Shapes: N tokens, C channels.
#pragma once

#include "model/batch.h"
#include "model/kv_cache.h"
#include "model/packed_weights.h"
#include "model/parameters.h"
#include "model/routing.h"
#include "model/slot.h"

namespace gptsmith {

// What a model computes with. It owns none of it.
struct ModelContext {
  Backend& backend;
  Arena& arena;
  const WeightViews& weights;
};

// Which elements dropout removes. Each site forks the stream, and an element's index counts from the start
// of the step, so masks do not depend on how the step is cut into micro-batches.
struct DropoutMasks {
  float rate = 0;
  RandomStream stream;
  int64_t first_token = 0;
};

struct PassOptions {
  KvCache* cache = nullptr;  // For decoding: the batch holds each sequence's next tokens.
  DropoutMasks dropout;
  const GradientViews* gradients = nullptr;  // For a backward pass.
  Write write = Write::overwrite;
  bool int8_forward = false;  // Where the back end multiplies in int8, whether the forward pass does too.
  const PackedWeights* packed = nullptr;  // Optional. They were packed with the same int8_forward.
  BalanceLoss* balance = nullptr;         // For a backward pass through experts.
};

// A sublayer's last linear layer, whose output goes through dropout and is added to the residual.
struct Projection {
  LinearLayer linear;
  int64_t dropout_site = 0;
};

// Those of one attention layer.
struct Heads {
  struct Norms {
    Norm query;
    Norm key;
  };

  int64_t layer = 0;
  int64_t count = 0;
  int64_t kv_count = 0;
  int64_t size = 0;
  bool are_rotated = false;
  std::optional<Norms> norms;  // Of each head, before it is rotated.

  int64_t width() const { return count * size; }
};

// A linear layer's input, in the backward pass. Pass one that is needed no longer with std::move, and its
// gradient takes its place in memory.
class LinearInput {
 public:
  // NOLINTBEGIN(google-explicit-constructor): callers pass the slot itself.
  LinearInput(const Slot& kept) : values_(kept) {}
  LinearInput(Slot&& spent) : values_(spent), memory_(std::move(spent)) {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class Pass;

  ConstTensor values_;
  Buffer memory_;
};

class Pass {
 public:
  // The batch must outlive it.
  Pass(const ModelContext& context, const DeviceBatch& batch, const PassOptions& options = {})
      : context_(context), batch_(batch), options_(options) {}

  // Forward. Each fills the slots that come first, unless they are full.

  void norm(Slot& out, const ConstTensor& x, const Norm& norm);
  void linear(Slot& out, const ConstTensor& x, const LinearLayer& layer);
  // hidden = layer(x); activated = gelu(hidden)
  void linear_gelu(Slot& hidden, Slot& activated, const ConstTensor& x, const LinearLayer& layer);
  // hidden = layer(x); activated = swiglu(hidden)
  void linear_swiglu(Slot& hidden, Slot& activated, const ConstTensor& x, const LinearLayer& layer);
  // qkv = layer(x), rotated if the heads are. Only their norms need what came before that.
  void linear_rotate(Slot& before_norms, Slot& qkv, const ConstTensor& x, const LinearLayer& layer,
                     const Heads& heads);
  void attention(Slot& out, Slot& log_sum_exp, const ConstTensor& qkv, const Heads& heads);
  // out = residual + dropout(projection(x))
  void add_projection(Slot& out, const ConstTensor& residual, const ConstTensor& x,
                      const Projection& projection);
  // out = residual + dropout(mixture)
  void add_mixture(Slot& out, const ConstTensor& residual, MixRows mixture, int64_t dropout_site);

  // Backward. Each takes its output's gradient, writes its parameters' and returns its input's.
  // Below the first thing that is trained, a gradient is absent, and they do nothing.

  Buffer norm_backward(const ConstTensor& d_out, const ConstTensor& x, const Norm& norm);
  // The same, but adds the input's gradient to the residual's.
  void add_norm_backward(const Tensor& d_residual, const ConstTensor& d_out, const ConstTensor& x,
                         const Norm& norm);
  Buffer linear_backward(const ConstTensor& d_out, LinearInput x, const LinearLayer& layer);
  Buffer attention_backward(const ConstTensor& d_out, const ConstTensor& out, const ConstTensor& log_sum_exp,
                            const ConstTensor& qkv, const Heads& heads);
  // In place.
  void rotate_backward(const Tensor& d_qkv, const ConstTensor& before_norms, const Heads& heads);
  // The gradient takes the place of `hidden`.
  Buffer swiglu_backward(const ConstTensor& d_out, Slot hidden) const;
  // Where x was gelu(gelu_input), the result is gelu_input's gradient, since one kernel does both.
  Buffer projection_backward(const ConstTensor& d_residual, LinearInput x, const Projection& projection,
                             const ConstTensor& gelu_input = {});

  // What a branch sees of the residual's gradient. It is absent if there is no dropout, and it sees all.
  Buffer through_dropout(const ConstTensor& d_residual, int64_t site) const;

  // For a layer without adapters that only some of the batch's tokens pass, such as an expert's.

  void linear_on_part(const Tensor& out, const ConstTensor& x, const LinearLayer& layer) const;
  void linear_backward_on_part(const Tensor& d_x, const ConstTensor& d_out, const ConstTensor& x,
                               const LinearLayer& layer) const;
  void leave_unused(const LinearLayer& layer) const;  // The backward pass, if no token did.

  // What the helpers are made of, for a sublayer that runs an operation itself.

  const ModelContext& context() const { return context_; }
  const DeviceBatch& batch() const { return batch_; }
  void run(const Operation& operation) const { context_.backend.run(operation); }
  // Both are absent for a parameter that is.
  ConstTensor weight(std::optional<ParameterId> id) const {
    return id ? context_.weights[*id] : ConstTensor{};
  }
  Tensor gradient(std::optional<ParameterId> id) const { return id ? (*options_.gradients)[*id] : Tensor{}; }
  ConstTensor packed(ParameterId id) const {
    return options_.packed == nullptr ? ConstTensor{} : (*options_.packed)[id];
  }
  Write write() const { return options_.write; }
  bool int8_forward() const { return options_.int8_forward; }
  BalanceLoss* balance() const { return options_.balance; }

  Buffer take(int64_t columns) const;  // [N, columns]
  // Gives an empty slot its memory ahead of its values.
  void reserve(Slot& slot, int64_t columns) const;
  // False if the slot is full. Otherwise it now has memory, and the caller must fill it.
  bool claim(Slot& slot, int64_t columns) const;
  bool claim(Slot& slot, DType dtype, RowCount rows, int64_t columns) const;
  // For rotary positions: the angles of this batch's, which every layer shares.
  void find_angles(std::span<const float> frequencies, float amplitude);
  // In place. It is its own backward.
  void dropout(const Tensor& values, int64_t site) const;

 private:
  void run_linear(const Linear& product, const LinearLayer& layer) const;
  Buffer adapter_inner(const ConstTensor& x, const Adapter& adapter) const;
  Buffer adapter_backward(const ConstTensor& d_out, const ConstTensor& x, const Adapter& adapter) const;
  Linear linear_of(const ConstTensor& x, const LinearLayer& layer, const Tensor& out) const;
  LinearBackward linear_backward_of(const ConstTensor& d_out, const ConstTensor& x, const LinearLayer& layer,
                                    const Tensor& d_x) const;
  Dropout dropout_of(const ConstTensor& x, int64_t site, const Tensor& out) const;
  LayerNormBackward norm_backward_of(const ConstTensor& d_out, const ConstTensor& x, const Norm& norm,
                                     const Tensor& d_x, Write write_input) const;
  Buffer run_linear_backward(const ConstTensor& d_out, LinearInput x, const LinearLayer& layer,
                             const ConstTensor& gelu_input) const;

  ModelContext context_;
  const DeviceBatch& batch_;
  PassOptions options_;
  Buffer angles_;
};

}  // namespace gptsmith
