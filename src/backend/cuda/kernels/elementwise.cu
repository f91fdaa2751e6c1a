// Operations in which a thread reads a pack and writes a pack.
#include "backend/cuda/kernels/gelu.cuh"

namespace gptsmith::cuda::kernels {
namespace {

// A thread's part of tensors that all have one count.
struct OwnPack {
  int64_t first;
  int64_t count;

  __device__ explicit OwnPack(const ConstTensor& tensor)
      : first(grid_index() * kPack), count(count_of(tensor) - first) {}

  template <typename T>
  __device__ Pack<T> read(const ConstTensor& tensor) const {
    return load(values_of<T>(tensor) + first, count);
  }

  template <typename T, typename Function>
  __device__ void write(const Tensor& tensor, const Function& value_at) const {
    store(values_of<T>(tensor) + first, count, make_pack<T>(value_at));
  }
};

template <typename T>
__global__ void gelu_kernel(Gelu op) {
  const OwnPack own(op.input);
  const Pack<T> input = own.read<T>(op.input);
  own.write<T>(op.out, [&](int i) { return gelu(input[i]); });
}

template <typename T>
__global__ void gelu_backward_kernel(GeluBackward op) {
  const OwnPack own(op.input);
  const Pack<T> input = own.read<T>(op.input);
  const Pack<T> gradient = own.read<T>(op.gradient);
  own.write<T>(op.gradient, [&](int i) { return gradient[i] * gelu_slope(input[i]); });
}

__device__ inline float sigmoid(float x) { return fast_reciprocal(1.0F + fast_exp2(-kLog2E * x)); }

// A thread's pack of one row of a gated MLP's `width` channels.
struct GatedPack {
  int64_t row;
  int64_t column;
  int64_t count;

  __device__ GatedPack(int64_t rows, int64_t width) {
    const int64_t packs = (width + kPack - 1) / kPack;
    row = grid_index() / packs;
    column = grid_index() % packs * kPack;
    count = row < rows ? width - column : 0;
  }

  static Grid grid(const ConstTensor& out) { return pack_grid(out.rows * round_up(out.columns, kPack)); }
};

template <typename T>
__global__ void swiglu_kernel(SwiGlu op) {
  const GatedPack own(op.out.rows, op.out.columns);
  const T* input = row_of<T>(op.input, own.row) + own.column;
  const Pack<T> gate = load(input, own.count);
  const Pack<T> up = load(input + op.out.columns, own.count);
  store(row_of<T>(op.out, own.row) + own.column, own.count,
        make_pack<T>([&](int i) { return gate[i] * sigmoid(gate[i]) * up[i]; }));
}

// With s = sigmoid(gate):  d_up = d_out gate s        d_gate = d_out up s (1 + gate (1 - s))
template <typename T>
__global__ void swiglu_backward_kernel(SwiGluBackward op) {
  const GatedPack own(op.d_out.rows, op.d_out.columns);
  const T* input = row_of<T>(op.input, own.row) + own.column;
  const Pack<T> gate = load(input, own.count);
  const Pack<T> up = load(input + op.d_out.columns, own.count);
  const Pack<T> d_out = load(row_of<T>(op.d_out, own.row) + own.column, own.count);
  const Pack<float> s = make_pack<float>([&](int i) { return sigmoid(gate[i]); });
  T* d_input = row_of<T>(op.d_input, own.row) + own.column;
  store(d_input, own.count,
        make_pack<T>([&](int i) { return d_out[i] * up[i] * s[i] * (1 + gate[i] * (1 - s[i])); }));
  store(d_input + op.d_out.columns, own.count,
        make_pack<T>([&](int i) { return d_out[i] * gate[i] * s[i]; }));
}

// Eight consecutive 16-bit draws. They span two or three of the generator's outputs.
class Draws {
 public:
  __device__ Draws(const RandomStream& stream, int64_t first) {
    const int shift = 16 * static_cast<int>(first % 4);
    repeat<2>([&](int i) { words_[i] = stream.bits(first / 4 + i); });
    if (shift == 0) return;
    words_[0] = words_[0] >> shift | words_[1] << (64 - shift);
    words_[1] = words_[1] >> shift | stream.bits(first / 4 + 2) << (64 - shift);
  }

  __device__ uint16_t operator[](int i) const { return words_[i / 4] >> (16 * (i % 4)); }

 private:
  uint64_t words_[2];
};

template <typename T>
__global__ void dropout_kernel(Dropout op) {
  const OwnPack own(op.input);
  const Pack<T> input = own.read<T>(op.input);
  const Pack<T> residual = is_present(op.residual) ? own.read<T>(op.residual) : Pack<T>{};
  const Draws draws(op.stream, op.first_index + own.first);
  const float boost = 1 / (1 - op.rate);
  own.write<T>(op.out,
               [&](int i) { return residual[i] + (draws[i] < op.threshold() ? 0 : input[i] * boost); });
}

__global__ void blend_kernel(Blend op) {
  const OwnPack own(op.source);
  const Pack<float> source = own.read<float>(op.source);
  const Pack<float> target = own.read<float>(op.target);
  // These intrinsics are never contracted into a fused multiply-add.
  own.write<float>(op.target,
                   [&](int i) { return __fmul_rn(op.keep, target[i]) + __fmul_rn(op.weight, source[i]); });
}

template <typename From, typename To>
__global__ void convert_kernel(Copy op) {
  const OwnPack own(op.source);
  const Pack<From> source = own.read<From>(op.source);
  own.write<To>(op.target, [&](int i) { return source[i]; });
}

template <typename Function>
void with_stored_type(DType dtype, const Function& function) {
  if (dtype == DType::f16) return function(F16{});
  with_type(dtype, function);
}

// Rounds a moment stochastically if it is kept in bf16.
template <typename Moment>
__device__ float rounded_moment(float value, uint16_t noise) {
  if constexpr (std::is_same_v<Moment, Bf16>) return widen(Bf16{to_bf16(value, noise)});
  return value;
}

template <typename Moment>
__global__ void adamw_kernel(AdamW op) {
  const OwnPack own(op.weights);
  const Pack<float> gradients = own.read<float>(op.gradients);
  if (op.is_lazy) {
    int nonzeros = 0;
    repeat<kPack>([&](int i) { nonzeros += gradients[i] != 0 ? 1 : 0; });
    if (across_warp_lanes<kUpdateGranule / kPack>(nonzeros, Sum{}) == 0) return;
  }
  const Pack<float> weights = own.read<float>(op.weights);
  const Pack<Moment> old_first = own.read<Moment>(op.first_moment);
  const Pack<Moment> old_second = own.read<Moment>(op.second_moment);

  float first[kPack];
  float second[kPack];
  float updated[kPack];
  const float corrected_rate = op.rate / op.correction1;
  const float second_scale = 1 / op.correction2;
  repeat<kPack>([&](int i) {
    const float gradient = op.gradient_scale * gradients[i];
    first[i] = op.beta1 * old_first[i] + (1 - op.beta1) * gradient;
    second[i] = op.beta2 * old_second[i] + (1 - op.beta2) * gradient * gradient;
    updated[i] = weights[i] * (1 - op.rate * op.decay) -
                 corrected_rate * first[i] / (sqrtf(second[i] * second_scale) + op.epsilon);
  });

  const auto noise = [&](int i, int moment) {
    const int64_t first_word = (op.first_index + own.first) / 2;
    return static_cast<uint16_t>(op.rounding.bits(first_word + i / 2) >> (32 * (i % 2) + 16 * moment));
  };
  own.write<Moment>(op.first_moment, [&](int i) { return rounded_moment<Moment>(first[i], noise(i, 0)); });
  own.write<Moment>(op.second_moment, [&](int i) { return rounded_moment<Moment>(second[i], noise(i, 1)); });
  const auto weight_at = [&](int i) { return updated[i]; };
  own.write<float>(op.weights, weight_at);
  if (!is_present(op.low_precision_copy)) return;
  if (op.low_precision_copy.dtype == DType::bf16) return own.write<Bf16>(op.low_precision_copy, weight_at);
  if (op.low_precision_copy.dtype == DType::f16) return own.write<F16>(op.low_precision_copy, weight_at);
  own.write<float>(op.low_precision_copy, weight_at);
}

}  // namespace

void run(const Gelu& op, const Queue& queue) {
  with_type(op.input.dtype,
            [&]<typename T>(T) { launch(gelu_kernel<T>, pack_grid(op.input.count()), queue, op); });
}

void run(const GeluBackward& op, const Queue& queue) {
  with_type(op.input.dtype,
            [&]<typename T>(T) { launch(gelu_backward_kernel<T>, pack_grid(op.input.count()), queue, op); });
}

void run(const SwiGlu& op, const Queue& queue) {
  with_type(op.input.dtype,
            [&]<typename T>(T) { launch(swiglu_kernel<T>, GatedPack::grid(op.out), queue, op); });
}

void run(const SwiGluBackward& op, const Queue& queue) {
  with_type(op.input.dtype,
            [&]<typename T>(T) { launch(swiglu_backward_kernel<T>, GatedPack::grid(op.d_out), queue, op); });
}

void run(const Dropout& op, const Queue& queue) {
  with_type(op.input.dtype,
            [&]<typename T>(T) { launch(dropout_kernel<T>, pack_grid(op.input.count()), queue, op); });
}

void run(const Blend& op, const Queue& queue) {
  launch(blend_kernel, pack_grid(op.source.count()), queue, op);
}

void run(const Copy& op, const Queue& queue) {
  if (op.source.dtype == op.target.dtype) {
    check(cudaMemcpyAsync(op.target.data, op.source.data, op.source.bytes(), cudaMemcpyDeviceToDevice,
                          queue.stream),
          "copy a tensor");
    return;
  }
  with_stored_type(op.source.dtype, [&]<typename From>(From) {
    with_stored_type(op.target.dtype, [&]<typename To>(To) {
      if constexpr (!std::is_same_v<From, To>)
        launch(convert_kernel<From, To>, pack_grid(op.source.count()), queue, op);
    });
  });
}

void run(const AdamW& op, const Queue& queue) {
  with_type(op.first_moment.dtype, [&]<typename Moment>(Moment) {
    launch(adamw_kernel<Moment>, pack_grid(op.weights.count()), queue, op);
  });
}

}  // namespace gptsmith::cuda::kernels
