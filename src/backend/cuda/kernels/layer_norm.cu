// LayerNorm and RMSNorm. A block spans a row and each thread keeps the same eight channels throughout, so
// rows are read once and the sums for the gain and the bias stay in registers. A block takes several rows at
// a time, to have enough loads in flight and to share its barriers among them. Rows too wide for that
// have kernels that read them several times.
#include "backend/cuda/kernels/common.cuh"
#include "backend/cuda/scratch.h"

namespace gptsmith::cuda::kernels {
namespace {

constexpr int kMaxNormThreads = 512;

constexpr int kNormRows = 2;

// A thread's channels of kNormRows rows.
template <typename T>
struct NormRows {
  Pack<T> packs[kNormRows];

  __device__ NormRows(const ConstTensor& tensor, int64_t first_row) {
    repeat<kNormRows>(
        [&](int r) { packs[r] = load(address(tensor, first_row + r), count(tensor, first_row + r)); });
  }

  template <typename Byte>
  __device__ static ElementOf<T, Byte>* address(const BasicTensor<Byte>& tensor, int64_t row) {
    return row_of<T>(tensor, row) + thread_index() * kPack;
  }

  __device__ static int count(const ConstTensor& tensor, int64_t row) {
    return row < tensor.rows ? static_cast<int>(tensor.columns) - thread_index() * kPack : 0;
  }

  __device__ void find_means(float (&means)[kNormRows], float per_channel,
                             BlockExchange<kNormRows>& exchange) const {
    repeat<kNormRows>([&](int r) {
      means[r] = 0;
      repeat<kPack>([&](int i) { means[r] += packs[r][i]; });
    });
    exchange.reduce(means, Sum{});
    repeat<kNormRows>([&](int r) { means[r] *= per_channel; });
  }
};

__device__ inline Pack<float> own_channels(const ConstTensor& vector) {
  return load(NormRows<float>::address(vector, 0), NormRows<float>::count(vector, 0));
}

struct NormShared {
  BlockExchange<kNormRows> means;
  BlockExchange<kNormRows> squares;
};

template <typename T>
__global__ void __launch_bounds__(kMaxNormThreads) layer_norm_kernel(LayerNorm op) {
  using Rows = NormRows<T>;
  auto& shared = shared_memory<NormShared>();
  const int64_t first = block_index() * kNormRows;
  const int channels = Rows::count(op.gain, 0);
  const float per_channel = 1 / static_cast<float>(op.input.columns);
  const Rows input(op.input, first);

  float means[kNormRows] = {};
  if (op.kind == NormKind::layer) input.find_means(means, per_channel, shared.means);
  const auto centred = [&](int r, int i) { return i < channels ? input.packs[r][i] - means[r] : 0; };
  float squares[kNormRows] = {};
  repeat<kNormRows>(
      [&](int r) { repeat<kPack>([&](int i) { squares[r] += centred(r, i) * centred(r, i); }); });
  const Pack<float> gain = own_channels(op.gain);
  const Pack<float> bias = own_channels(op.bias);
  shared.squares.reduce(squares, Sum{});

  repeat<kNormRows>([&](int r) {
    const float scale = rsqrtf(squares[r] * per_channel + op.epsilon);
    store(Rows::address(op.out, first + r), Rows::count(op.out, first + r),
          make_pack<T>([&](int i) { return (input.packs[r][i] - means[r]) * scale * gain[i] + bias[i]; }));
  });
}

struct NormBackwardShared {
  BlockExchange<kNormRows> means;
  BlockExchange<3 * kNormRows> moments;
};

// With n = (input - mean) scale, and g = d_out gain:
//   d_input = scale (g - mean(g) - n mean(g n))      d_gain = sum over rows of d_out n
// RMSNorm has no mean(g).
// Each block leaves its sums in its row of `gain_sums` and `bias_sums`.
template <typename T>
__global__ void __launch_bounds__(kMaxNormThreads)
    layer_norm_backward_kernel(LayerNormBackward op, Tensor gain_sums, Tensor bias_sums) {
  using Rows = NormRows<T>;
  auto& shared = shared_memory<NormBackwardShared>();
  const int channels = Rows::count(op.gain, 0);
  const float per_channel = 1 / static_cast<float>(op.input.columns);
  const Pack<float> gain = own_channels(op.gain);
  float d_gain[kPack] = {};
  float d_bias[kPack] = {};

  for (int64_t first = block_index() * kNormRows; first < op.input.rows; first += gridDim.x * kNormRows) {
    const Rows input(op.input, first);
    const Rows d_out(op.d_out, first);
    const Rows earlier(op.d_input, op.write_input == Write::accumulate ? first : op.input.rows);

    float means[kNormRows] = {};
    if (op.kind == NormKind::layer) {
      input.find_means(means, per_channel, shared.means);
    } else {
      __syncthreads();  // Between two uses of shared.moments.
    }
    const auto centred = [&](int r, int i) { return i < channels ? input.packs[r][i] - means[r] : 0; };
    float moments[3 * kNormRows] = {};
    repeat<kNormRows>([&](int r) {
      repeat<kPack>([&](int i) {
        const float g = d_out.packs[r][i] * gain[i];
        moments[3 * r] += centred(r, i) * centred(r, i);
        moments[3 * r + 1] += g;
        moments[3 * r + 2] += g * centred(r, i);
      });
    });
    shared.moments.reduce(moments, Sum{});

    repeat<kNormRows>([&](int r) {
      if (first + r >= op.input.rows) return;
      const float scale = rsqrtf(moments[3 * r] * per_channel + op.epsilon);
      const float mean_g = op.kind == NormKind::layer ? moments[3 * r + 1] * per_channel : 0;
      const float mean_gn = moments[3 * r + 2] * per_channel * scale;
      store(Rows::address(op.d_input, first + r), channels, make_pack<T>([&](int i) {
              const float normed = (input.packs[r][i] - means[r]) * scale;
              const float incoming = d_out.packs[r][i];
              d_gain[i] += incoming * normed;
              d_bias[i] += incoming;
              return earlier.packs[r][i] + scale * (incoming * gain[i] - mean_g - normed * mean_gn);
            }));
    });
  }
  store(NormRows<float>::address(gain_sums, block_index()), channels,
        make_pack<float>([&](int i) { return d_gain[i]; }));
  store(NormRows<float>::address(bias_sums, block_index()), channels,
        make_pack<float>([&](int i) { return d_bias[i]; }));
}

// Calls body(first channel, channels left) for each of this thread's packs of a wide row.
template <typename Body>
__device__ void for_own_packs(int64_t width, const Body& body) {
  for (int64_t first = thread_index() * kPack; first < width; first += block_threads() * kPack)
    body(first, width - first);
}

struct WideRow {
  struct Shared {
    BlockExchange<1> mean;
    BlockExchange<1> squares;
    BlockExchange<2> moments;
  };

  float mean;
  float scale;

  template <typename T>
  __device__ WideRow(const T* row, int64_t width, NormKind kind, float epsilon, Shared& shared) {
    float sum = 0;
    for_own_packs(kind == NormKind::layer ? width : 0, [&](int64_t first, int64_t left) {
      const Pack<T> pack = load(row + first, left);
      repeat<kPack>([&](int i) { sum += pack[i]; });
    });
    mean = shared.mean.reduce(sum, Sum{}) / static_cast<float>(width);
    float squares = 0;
    for_own_packs(width, [&](int64_t first, int64_t left) {
      const Pack<T> pack = load(row + first, left);
      repeat<kPack>([&](int i) { squares += i < left ? (pack[i] - mean) * (pack[i] - mean) : 0; });
    });
    scale = rsqrtf(shared.squares.reduce(squares, Sum{}) / static_cast<float>(width) + epsilon);
  }

  __device__ float normed(float value) const { return (value - mean) * scale; }
};

template <typename T>
__global__ void __launch_bounds__(kMaxNormThreads) wide_norm_kernel(LayerNorm op) {
  const T* input = row_of<T>(op.input, block_index());
  const WideRow row(input, op.input.columns, op.kind, op.epsilon, shared_memory<WideRow::Shared>());
  for_own_packs(op.input.columns, [&](int64_t first, int64_t left) {
    const Pack<T> pack = load(input + first, left);
    const Pack<float> gain = load(values_of<float>(op.gain) + first, left);
    const Pack<float> bias = load(values_of<float>(op.bias) + first, is_present(op.bias) ? left : 0);
    store(row_of<T>(op.out, block_index()) + first, left,
          make_pack<T>([&](int i) { return row.normed(pack[i]) * gain[i] + bias[i]; }));
  });
}

template <typename T>
__global__ void __launch_bounds__(kMaxNormThreads)
    wide_norm_backward_kernel(LayerNormBackward op, Tensor gain_sums, Tensor bias_sums) {
  auto& shared = shared_memory<WideRow::Shared>();
  const int64_t width = op.input.columns;
  for (int64_t at = block_index(); at < op.input.rows; at += gridDim.x) {
    const T* input = row_of<T>(op.input, at);
    const T* d_out = row_of<T>(op.d_out, at);
    const WideRow row(input, width, op.kind, op.epsilon, shared);
    float moments[2] = {};
    for_own_packs(width, [&](int64_t first, int64_t left) {
      const Pack<T> x = load(input + first, left);
      const Pack<T> incoming = load(d_out + first, left);
      const Pack<float> gain = load(values_of<float>(op.gain) + first, left);
      repeat<kPack>([&](int i) {
        moments[0] += incoming[i] * gain[i];
        moments[1] += incoming[i] * gain[i] * row.normed(x[i]);
      });
    });
    shared.moments.reduce(moments, Sum{});
    const float mean_g = op.kind == NormKind::layer ? moments[0] / static_cast<float>(width) : 0;
    const float mean_gn = moments[1] / static_cast<float>(width);

    for_own_packs(width, [&](int64_t first, int64_t left) {
      const Pack<T> x = load(input + first, left);
      const Pack<T> incoming = load(d_out + first, left);
      const Pack<float> gain = load(values_of<float>(op.gain) + first, left);
      const auto add_to = [&](auto* target, bool adds, const auto& term) {
        const auto earlier = load(target + first, adds ? left : 0);
        store(target + first, left, make_pack<std::remove_pointer_t<decltype(target)>>([&](int i) {
                return earlier[i] + term(i);
              }));
      };
      add_to(row_of<float>(gain_sums, block_index()), at != block_index(),
             [&](int i) { return incoming[i] * row.normed(x[i]); });
      add_to(row_of<float>(bias_sums, block_index()), at != block_index(),
             [&](int i) { return incoming[i]; });
      add_to(row_of<T>(op.d_input, at), op.write_input == Write::accumulate, [&](int i) {
        return row.scale * (incoming[i] * gain[i] - mean_g - row.normed(x[i]) * mean_gn);
      });
    });
  }
}

int64_t norm_threads(const ConstTensor& input) { return round_up(divide_up(input.columns, kPack), kWarp); }
bool is_wide(const ConstTensor& input) { return norm_threads(input) > kMaxNormThreads; }

}  // namespace

void run(const LayerNorm& op, const Queue& queue) {
  with_type(op.input.dtype, [&]<typename T>(T) {
    if (is_wide(op.input))
      return launch(wide_norm_kernel<T>, {op.input.rows, kMaxNormThreads, sizeof(WideRow::Shared)}, queue,
                    op);
    launch(layer_norm_kernel<T>,
           {divide_up(op.input.rows, kNormRows), norm_threads(op.input), sizeof(NormShared)}, queue, op);
  });
}

void run(const LayerNormBackward& op, const Queue& queue) {
  const int64_t stripes = stripes_for(op.input.rows);
  const Tensor sums{queue.scratch.data(), DType::f32, 2 * stripes, op.input.columns};
  const Tensor gain_sums = sums.slice_rows(0, stripes);
  const Tensor bias_sums = sums.slice_rows(stripes, stripes);
  with_type(op.input.dtype, [&]<typename T>(T) {
    if (is_wide(op.input))
      return launch(wide_norm_backward_kernel<T>, {stripes, kMaxNormThreads, sizeof(WideRow::Shared)}, queue,
                    op, gain_sums, bias_sums);
    launch(layer_norm_backward_kernel<T>, {stripes, norm_threads(op.input), sizeof(NormBackwardShared)},
           queue, op, gain_sums, bias_sums);
  });
  if (op.d_gain) add_stripes({.input = gain_sums, .out = op.d_gain, .write = op.write}, queue);
  if (op.d_bias) add_stripes({.input = bias_sums, .out = op.d_bias, .write = op.write}, queue);
}

}  // namespace gptsmith::cuda::kernels
