// Operations that pick rows by index.
#include "backend/cuda/kernels/common.cuh"

namespace gptsmith::cuda::kernels {
namespace {

// A block for each row, with a thread for each pack as far as kBlock allows.
Grid row_grid(int64_t blocks, int64_t width) {
  return {.blocks = blocks, .threads = std::min<int64_t>(round_up(divide_up(width, kPack), kWarp), kBlock)};
}

template <typename T>
__global__ void embed_kernel(Embed op) {
  const int64_t row = block_index();
  const T* token = row_of<T>(op.token_table, values_of<int32_t>(op.tokens)[row]);
  const T* position = row_of<T>(op.position_table, values_of<int32_t>(op.positions)[row]);
  for (int column = thread_index() * kPack; column < op.out.columns; column += block_threads() * kPack) {
    const int64_t count = op.out.columns - column;
    const Pack<T> a = load(token + column, count);
    const Pack<T> b = load(position + column, is_present(op.position_table) ? count : 0);
    store(row_of<T>(op.out, row) + column, count, make_pack<T>([&](int i) { return a[i] + b[i]; }));
  }
}

template <typename T>
__global__ void gather_rows_kernel(GatherRows op) {
  const int64_t row = block_index();
  const T* source = row_of<T>(op.input, values_of<int32_t>(op.indices)[row]);
  for (int column = thread_index() * kPack; column < op.out.columns; column += block_threads() * kPack) {
    const int64_t count = op.out.columns - column;
    store(row_of<T>(op.out, row) + column, count, load(source + column, count));
  }
}

template <typename T>
__global__ void mix_rows_kernel(MixRows op, int terms) {
  const int64_t row = block_index();
  for (int column = thread_index() * kPack; column < op.out.columns; column += block_threads() * kPack) {
    const int64_t count = op.out.columns - column;
    const Pack<T> residual = load(row_of<T>(op.residual, row) + column, is_present(op.residual) ? count : 0);
    Pack<float> sums = make_pack<float>([&](int i) { return residual[i]; });
    for (int term = 0; term < terms; ++term) {
      const int64_t index = is_present(op.indices) ? row_of<int32_t>(op.indices, row)[term] : row;
      const float weight = is_present(op.weights) ? row_of<float>(op.weights, row)[term] : 1;
      const Pack<T> values = load(row_of<T>(op.rows, index) + column, count);
      sums = make_pack<float>([&](int i) { return sums[i] + weight * values[i]; });
    }
    store(row_of<T>(op.out, row) + column, count, make_pack<T>([&](int i) { return sums[i]; }));
  }
}

// A warp for each result.
template <typename T>
__global__ void dot_rows_kernel(DotRows op) {
  const int64_t place = grid_index() / kWarp;
  if (place >= count_of(op.out)) return;
  const T* input = row_of<T>(op.input, place / op.out.columns);
  const T* other = row_of<T>(op.rows, values_of<int32_t>(op.indices)[place]);
  float sum = 0;
  for (int column = warp_lane() * kPack; column < op.input.columns; column += kWarp * kPack) {
    const Pack<T> a = load(input + column, op.input.columns - column);
    const Pack<T> b = load(other + column, op.input.columns - column);
    repeat<kPack>([&](int i) { sum += a[i] * b[i]; });
  }
  sum = across_warp_lanes(sum, Sum{});
  if (warp_lane() == 0) values_of<float>(op.out)[place] = sum;
}

// table[indices[i]] += rows[i]
//
// Without atomics or a sort: the table's rows are dealt out to the blocks. Each block reads all the indices,
// which stay in the cache, marks those that are its own, and adds their rows in order.
struct Scatter {
  ConstTensor indices;
  ConstTensor rows;
  Tensor table;
};

constexpr int kScatterBlocks = 1024;  // At most, and a power of two.
constexpr int kMarkWords = 2048;
constexpr int kScatterGroup = 8;  // Rows in flight. A common token's thousands of rows all fall to one block.

// A bit for each of a run of indices.
struct Marks {
  uint32_t words[kMarkWords];
};

__device__ inline void mark_own_indices(const int32_t* indices, int count, Marks& marks) {
  constexpr int kInFlight = 8;
  const auto owner_mask = static_cast<int32_t>(gridDim.x - 1);
  for (int word = warp_index() * kInFlight; word * kWarp < count;
       word += block_threads() / kWarp * kInFlight) {
    int32_t owners[kInFlight];
    repeat<kInFlight>([&](int i) {
      const int at = (word + i) * kWarp + warp_lane();
      owners[i] = at < count ? indices[at] & owner_mask : -1;
    });
    repeat<kInFlight>([&](int i) {
      const uint32_t own = ballot(owners[i] == block_index());
      if (warp_lane() == 0) marks.words[word + i] = own;
    });
  }
}

class MarkReader {
 public:
  __device__ MarkReader(const Marks& marks, int count) : marks_(marks), words_((count + kWarp - 1) / kWarp) {}

  // The next marked place, or -1.
  __device__ int next() {
    while (pending_ == 0) {
      if (word_ == words_) return -1;
      pending_ = marks_.words[word_++];
    }
    const int bit = __ffs(static_cast<int>(pending_)) - 1;
    pending_ &= pending_ - 1;
    return (word_ - 1) * kWarp + bit;
  }

 private:
  const Marks& marks_;
  int words_;
  int word_ = 0;
  uint32_t pending_ = 0;
};

// One pack of columns. The table's row stays in registers for as long as the index repeats.
template <typename T>
__device__ void add_marked_rows(const Scatter& op, int64_t first_row, MarkReader reader, int column) {
  const int64_t count = op.rows.columns - column;
  int open_index = -1;
  Pack<float> sums{};
  bool is_done = false;
  while (!is_done) {
    // Nothing here uses what it loads, so all the loads are in flight together.
    int indices[kScatterGroup];
    Pack<T> addends[kScatterGroup];
    repeat<kScatterGroup>([&](int k) {
      const int place = reader.next();
      is_done = place < 0;
      indices[k] = is_done ? -1 : values_of<int32_t>(op.indices)[first_row + place];
      addends[k] = load(row_of<T>(op.rows, first_row + place) + column, is_done ? 0 : count);
    });
    repeat<kScatterGroup>([&](int k) {
      if (indices[k] != open_index) {
        if (open_index >= 0) store(row_of<float>(op.table, open_index) + column, count, sums);
        open_index = indices[k];
        if (open_index >= 0) sums = load(row_of<float>(op.table, open_index) + column, count);
      }
      sums = make_pack<float>([&](int i) { return sums[i] + addends[k][i]; });
    });
  }
}

template <typename T>
__global__ void scatter_kernel(Scatter op) {
  Marks& marks = shared_memory<Marks>();
  constexpr int64_t kRun = int64_t{kMarkWords} * kWarp;
  for (int64_t first = 0; first < op.rows.rows; first += kRun) {
    const int count = static_cast<int>(std::min(int64_t{kRun}, op.rows.rows - first));
    mark_own_indices(values_of<int32_t>(op.indices) + first, count, marks);
    __syncthreads();
    for (int column = thread_index() * kPack; column < op.rows.columns; column += block_threads() * kPack) {
      add_marked_rows<T>(op, first, MarkReader(marks, count), column);
    }
    __syncthreads();
  }
}

void scatter(const Scatter& op, const Queue& queue) {
  const auto useful = static_cast<uint64_t>(std::min({op.table.rows, op.rows.rows, int64_t{kScatterBlocks}}));
  Grid grid = row_grid(static_cast<int64_t>(std::bit_ceil(useful)), op.rows.columns);
  grid.shared_bytes = sizeof(Marks);
  with_type(op.rows.dtype, [&]<typename T>(T) { launch(scatter_kernel<T>, grid, queue, op); });
}

}  // namespace

void run(const Embed& op, const Queue& queue) {
  with_type(op.out.dtype, [&]<typename T>(T) {
    launch(embed_kernel<T>, row_grid(op.out.rows, op.out.columns), queue, op);
  });
}

void run(const EmbedBackward& op, const Queue& queue) {
  scatter({.indices = op.tokens, .rows = op.d_out, .table = op.d_token_table}, queue);
  if (op.d_position_table)
    scatter({.indices = op.positions, .rows = op.d_out, .table = op.d_position_table}, queue);
}

void run(const GatherRows& op, const Queue& queue) {
  with_type(op.out.dtype, [&]<typename T>(T) {
    launch(gather_rows_kernel<T>, row_grid(op.out.rows, op.out.columns), queue, op);
  });
}

void run(const MixRows& op, const Queue& queue) {
  with_type(op.out.dtype, [&]<typename T>(T) {
    launch(mix_rows_kernel<T>, row_grid(op.out.rows, op.out.columns), queue, op,
           static_cast<int>(op.terms()));
  });
}

void run(const DotRows& op, const Queue& queue) {
  with_type(op.input.dtype, [&]<typename T>(T) {
    launch(dot_rows_kernel<T>, {.blocks = divide_up(op.out.count(), kBlock / kWarp)}, queue, op);
  });
}

}  // namespace gptsmith::cuda::kernels
