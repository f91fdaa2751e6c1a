// Rotary positions, and the norm of each head that may come before them. A team of eight warp lanes takes a
// head, and each lane a pack from either half of it, so both channels of a pair are in one thread.
#include <numbers>

#include "backend/cuda/kernels/common.cuh"
#include "backend/cuda/scratch.h"

namespace gptsmith::cuda::kernels {
namespace {

constexpr int kHeadLanes = 8;
constexpr int kHeadTeams = kBlock / kHeadLanes;
constexpr int kHeadPairs = kHeadLanes * kPack;  // That a team takes at a time.

__global__ void rotary_table_kernel(RotaryTable op) {
  const int64_t half = op.frequencies.columns;
  const int64_t row = grid_index() / half;
  const int64_t pair = grid_index() % half;
  if (row >= op.out.rows) return;
  const float angle =
      static_cast<float>(values_of<int32_t>(op.positions)[row]) * values_of<float>(op.frequencies)[pair];
  // cosf() would reduce a large angle in local memory. Whole turns are taken off here instead, in fp64.
  const double turns = angle * (std::numbers::inv_pi / 2);
  const auto half_turns = static_cast<float>(2 * (turns - rint(turns)));
  row_of<float>(op.out, row)[pair] = op.scale * cospif(half_turns);
  row_of<float>(op.out, row)[half + pair] = op.scale * sinpif(half_turns);
}

// Eight pairs: channels `first` onward of each half of a head. A head that does not exist reads as zeros.
template <typename T>
struct PairPacks {
  Pack<T> low;
  Pack<T> high;

  __device__ PairPacks(const T* head, int half, int first, bool exists = true)
      : low(load(head + first, exists ? half - first : 0)),
        high(load(head + half + first, exists ? half - first : 0)) {}
};

__device__ inline int own_pair() { return thread_index() % kHeadLanes * kPack; }

// All lanes of a warp call it together.
template <typename T>
__device__ float head_scale(const T* head, int half, bool exists, float epsilon) {
  float squares = 0;
  for (int first = own_pair(); first < half; first += kHeadPairs) {
    const PairPacks<T> x(head, half, first, exists);
    repeat<kPack>([&](int i) { squares += x.low[i] * x.low[i] + x.high[i] * x.high[i]; });
  }
  return rsqrtf(across_warp_lanes<kHeadLanes>(squares, Sum{}) / static_cast<float>(2 * half) + epsilon);
}

// A team for each of a row's first `row_heads` heads. A direction of -1 turns back.
template <typename T>
__global__ void rotate_kernel(Rotate op, int row_heads, float direction) {
  const auto half = static_cast<int>(op.table.columns / 2);
  const int64_t row = grid_index() / kHeadLanes / row_heads;
  const int64_t head = grid_index() / kHeadLanes % row_heads;
  const bool exists = row < op.qkv.rows;
  const T* input = row_of<T>(op.qkv, row) + head * 2 * half;
  const bool is_normed = is_present(op.query_gain);
  const float scale = is_normed ? head_scale(input, half, exists, op.epsilon) : 1;
  if (!exists) return;

  T* out = row_of<T>(op.out, row) + head * 2 * half;
  for (int first = own_pair(); first < half; first += kHeadPairs) {
    const PairPacks<T> x(input, half, first);
    if (head >= op.heads + op.kv_heads) {
      store(out + first, half - first, x.low);
      store(out + half + first, half - first, x.high);
      continue;
    }
    const PairPacks<float> gain(values_of<float>(head < op.heads ? op.query_gain : op.key_gain), half, first,
                                is_normed);
    const PairPacks<float> angles(row_of<float>(op.table, row), half, first);
    const auto a = [&](int i) { return is_normed ? x.low[i] * scale * gain.low[i] : x.low[i]; };
    const auto b = [&](int i) { return is_normed ? x.high[i] * scale * gain.high[i] : x.high[i]; };
    store(out + first, half - first,
          make_pack<T>([&](int i) { return a(i) * angles.low[i] - b(i) * direction * angles.high[i]; }));
    store(out + half + first, half - first,
          make_pack<T>([&](int i) { return b(i) * angles.low[i] + a(i) * direction * angles.high[i]; }));
  }
}

// The gradient of eight pairs as it is before the rotation.
template <typename T>
struct TurnedBack {
  Pack<float> low;
  Pack<float> high;

  __device__ TurnedBack(const T* gradient, const float* table, int half, int first, bool exists) {
    const PairPacks<T> g(gradient, half, first, exists);
    const PairPacks<float> angles(table, half, first, exists);
    low = make_pack<float>([&](int i) { return g.low[i] * angles.low[i] + g.high[i] * angles.high[i]; });
    high = make_pack<float>([&](int i) { return g.high[i] * angles.low[i] - g.low[i] * angles.high[i]; });
  }
};

// Takes the queries' heads, or the keys'. With d the gradient turned back, n the normalized head and g = d
// gain:
//   d_qkv = scale (g - n mean(g n))        d_gain = the sum over rows and heads of d n
// Each team adds up its share of d_gain in a row of `sums` of its own.
template <typename T>
__global__ void normed_rotate_backward_kernel(RotateBackward op, ConstTensor gains, int first_head, int heads,
                                              Tensor sums) {
  const auto half = static_cast<int>(op.table.columns / 2);
  const int64_t team = grid_index() / kHeadLanes;
  float* own_sums = row_of<float>(sums, team);
  for (int64_t start = 0; start < op.d_qkv.rows * heads; start += sums.rows) {
    const int64_t row = (start + team) / heads;
    const int64_t column = (first_head + (start + team) % heads) * 2 * half;
    const bool exists = row < op.d_qkv.rows;
    const T* input = row_of<T>(op.qkv, row) + column;
    T* gradient = row_of<T>(op.d_qkv, row) + column;
    const float* table = row_of<float>(op.table, row);
    const float scale = head_scale(input, half, exists, op.epsilon);

    float correlation = 0;
    for (int first = own_pair(); first < half; first += kHeadPairs) {
      const PairPacks<T> x(input, half, first, exists);
      const TurnedBack<T> d(gradient, table, half, first, exists);
      const PairPacks<float> gain(values_of<float>(gains), half, first);
      const PairPacks<float> earlier(own_sums, half, first, start > 0);
      repeat<kPack>([&](int i) {
        correlation += d.low[i] * gain.low[i] * x.low[i] + d.high[i] * gain.high[i] * x.high[i];
      });
      store(own_sums + first, half - first,
            make_pack<float>([&](int i) { return earlier.low[i] + d.low[i] * x.low[i] * scale; }));
      store(own_sums + half + first, half - first,
            make_pack<float>([&](int i) { return earlier.high[i] + d.high[i] * x.high[i] * scale; }));
    }
    const float pull =
        across_warp_lanes<kHeadLanes>(correlation, Sum{}) * scale * scale / static_cast<float>(2 * half);
    for (int first = own_pair(); exists && first < half; first += kHeadPairs) {
      const PairPacks<T> x(input, half, first);
      const TurnedBack<T> d(gradient, table, half, first, true);
      const PairPacks<float> gain(values_of<float>(gains), half, first);
      store(gradient + first, half - first,
            make_pack<T>([&](int i) { return scale * (d.low[i] * gain.low[i] - x.low[i] * pull); }));
      store(gradient + half + first, half - first,
            make_pack<T>([&](int i) { return scale * (d.high[i] * gain.high[i] - x.high[i] * pull); }));
    }
  }
}

void turn(const Rotate& op, float direction, const Queue& queue) {
  const int64_t row_heads = op.heads + (op.out.data == op.qkv.data ? 1 : 2) * op.kv_heads;
  with_type(op.qkv.dtype, [&]<typename T>(T) {
    launch(rotate_kernel<T>, {.blocks = divide_up(op.qkv.rows * row_heads, kHeadTeams)}, queue, op,
           static_cast<int>(row_heads), direction);
  });
}

}  // namespace

void run(const RotaryTable& op, const Queue& queue) {
  launch(rotary_table_kernel, {.blocks = divide_up(op.out.count() / 2, kBlock)}, queue, op);
}

void run(const Rotate& op, const Queue& queue) { turn(op, 1, queue); }

void run(const RotateBackward& op, const Queue& queue) {
  if (!op.query_gain) {
    return turn(
        {.qkv = op.d_qkv, .table = op.table, .heads = op.heads, .kv_heads = op.kv_heads, .out = op.d_qkv}, -1,
        queue);
  }
  static_assert(kHeadTeams == kRotaryTeams);
  const int64_t blocks = stripes_for(op.d_qkv.rows);
  // The teams' sums lie after the room that adding them up takes.
  const Tensor room{queue.scratch.data(), DType::f32, kMaxStripes + blocks * kHeadTeams, op.table.columns};
  const Tensor sums = room.slice_rows(kMaxStripes, blocks * kHeadTeams);
  for (const bool is_query : {true, false}) {
    with_type(op.d_qkv.dtype, [&]<typename T>(T) {
      launch(normed_rotate_backward_kernel<T>, {.blocks = blocks}, queue, op,
             is_query ? op.query_gain : op.key_gain, static_cast<int>(is_query ? 0 : op.heads),
             static_cast<int>(is_query ? op.heads : op.kv_heads), sums);
    });
    if (op.d_query_gain)
      run(ColumnSums{.input = sums, .out = is_query ? op.d_query_gain : op.d_key_gain, .write = op.write},
          queue);
  }
}

}  // namespace gptsmith::cuda::kernels
