// Attention by tiles with an online softmax (Dao et al. 2022), for any sequence lengths and any head size.
//
// A block owns 64 rows and 64 channels of one head's result. A wider head is cut into slabs of 64 channels,
// and each slab's block computes the scores anew: GPT-2's heads are 64 wide, and one kernel then serves every
// size.
#include "backend/cuda/kernels/attention.cuh"
#include "backend/cuda/kernels/tiles.cuh"

namespace gptsmith::cuda::kernels {
namespace {

template <typename T>
struct ForwardTiles {
  Tile<T> queries;
  Tile<T> keys;
  Tile<T> values;
};

template <typename T>
__global__ void __launch_bounds__(kTileThreads) attention_kernel(Attention op, AttentionShape shape) {
  auto& tiles = shared_memory<ForwardTiles<T>>();
  const AttentionBlock block(shape);
  const Sequence& sequence = block.sequence;
  const int first_row = (shape.tiles - 1 - block.tile) * kTile;  // The longest work starts first.
  if (first_row >= sequence.length) return;
  const Window<const T> queries = block.window<T>(op.qkv).from(first_row, 0);

  Fragment out;
  OnlineSoftmax softmax(shape.scale);
  const int prefix_tiles = (sequence.prefix_length + kTile - 1) / kTile;
  for (int key_tile = 0; key_tile <= prefix_tiles + first_row / kTile; ++key_tile) {
    const bool in_prefix = key_tile < prefix_tiles;
    const int first_key = (in_prefix ? key_tile : key_tile - prefix_tiles) * kTile;
    const int begin = (in_prefix ? sequence.prefix_begin : sequence.begin) + first_key;
    const int keys = (in_prefix ? sequence.prefix_length : sequence.length) - first_key;

    Fragment scores;
    for (int turn = 0; turn < shape.slabs; ++turn) {
      const int column = block.slab_column(turn);
      __syncthreads();
      if (key_tile == 0 || shape.slabs > 1) tiles.queries.fill(queries.from(0, column));
      tiles.keys.fill(block.window<T>(op.qkv, Part::key, begin, keys).from(0, column));
      tiles.values.fill(block.window<T>(op.qkv, Part::value, begin, keys).from(0, column));
      __syncthreads();
      add_dots(scores, tiles.queries, tiles.keys);
    }
    const auto last_key = [&](int half) {
      return in_prefix ? keys - 1 : first_row + Fragment::row(half) - first_key;
    };
    scores.for_each([&](float& score, int half, int column) {
      if (column > last_key(half)) score = -INFINITY;
    });
    softmax.weigh(scores, out);
    add_weighted(out, scores, tiles.values);
  }

  softmax.finish<T>(out, op, block, first_row);
}

// With weights P = exp(scale q k' - log_sum_exp), and for each query its offset = d_out . out:
//   d_scores = scale P (d_out v' - offset)      d_q = d_scores k      d_k = d_scores' q      d_v = P' d_out
// One kernel sums over keys and another over queries. Computing d_scores twice is the price of no atomics.

// Two neighbouring warp lanes for each query.
template <typename T>
__global__ void attention_offsets_kernel(AttentionBackward op, AttentionShape shape, Tensor offsets) {
  const AttentionBlock block(shape);
  if (block.slab != 0) return;
  const int row = block.tile * kTile + thread_index() / 2;
  const Window<const T> out = block.window<T>(op.out).from(row, 0);
  const Window<const T> d_out = block.window<T>(op.d_out).from(row, 0);
  float sum = 0;
  for (int column = thread_index() % 2 * kPack; out.rows > 0 && column < out.columns; column += 2 * kPack) {
    const Pack<T> a = load(out.first + column, out.columns - column);
    const Pack<T> b = load(d_out.first + column, out.columns - column);
    repeat<kPack>([&](int i) { sum += a[i] * b[i]; });
  }
  sum = across_warp_lanes<2>(sum, Sum{});
  if (out.rows > 0 && thread_index() % 2 == 0) block.statistics(offsets)[row] = sum;
}

template <typename T>
struct BackwardTiles {
  // Four tiles of f32 would pass Turing's 64 KiB, so there the values and the keys take turns in one.
  static constexpr bool kTakesTurns = sizeof(T) == 4;

  Tile<T> queries;
  Tile<T> d_out;
  Tile<T> of_keys[kTakesTurns ? 1 : 2];
  float log_sum_exp[kTile];  // In base 2.
  float offsets[kTile];

  __device__ Tile<T>& keys() { return of_keys[0]; }
  __device__ Tile<T>& values() { return of_keys[kTakesTurns ? 0 : 1]; }
};

// A tile of queries against a tile of keys. With kByKey the fragments' rows are the keys, and else the
// queries.
template <typename T, bool kByKey>
struct TilePair {
  static constexpr bool kTakesTurns = BackwardTiles<T>::kTakesTurns;

  Fragment weights;
  Fragment d_scores;

  // Unless `is_first`, the tiles of the rows' side are still there from the pair before.
  __device__ TilePair(const AttentionBackward& op, const AttentionBlock& block, const ConstTensor& offsets,
                      int first_query, int first_key, bool is_first) {
    auto& tiles = shared_memory<BackwardTiles<T>>();
    const bool is_stale = is_first || block.shape.slabs > 1;
    for (int turn = 0; turn < block.shape.slabs; ++turn) {
      const int column = block.slab_column(turn);
      __syncthreads();
      if (kByKey || is_stale) {
        tiles.queries.fill(block.window<T>(op.qkv, Part::query).from(first_query, column));
        tiles.d_out.fill(block.window<T>(op.d_out).from(first_query, column));
        fill_statistics(block.statistics(op.log_sum_exp) + first_query,
                        block.statistics(offsets) + first_query, block.sequence.length - first_query);
      }
      const Window<const T> keys = block.window<T>(op.qkv, Part::key).from(first_key, column);
      if (!kByKey || is_stale || kTakesTurns) {
        if constexpr (!kTakesTurns) tiles.keys().fill(keys);
        tiles.values().fill(block.window<T>(op.qkv, Part::value).from(first_key, column));
      }
      __syncthreads();
      add_dots(d_scores, kByKey ? tiles.values() : tiles.d_out, kByKey ? tiles.d_out : tiles.values());
      if constexpr (kTakesTurns) {
        __syncthreads();
        tiles.keys().fill(keys);
        __syncthreads();
      }
      add_dots(weights, kByKey ? tiles.keys() : tiles.queries, kByKey ? tiles.queries : tiles.keys());
    }
    differentiate(block.shape.scale, first_query - first_key);
  }

  // Queries past the end get a weight of zero.
  __device__ static void fill_statistics(const float* log_sum_exp, const float* offsets, int count) {
    auto& tiles = shared_memory<BackwardTiles<T>>();
    const int query = thread_index();
    if (query >= kTile) return;
    tiles.log_sum_exp[query] = query < count ? log_sum_exp[query] * kLog2E : INFINITY;
    tiles.offsets[query] = query < count ? offsets[query] : 0;
  }

  __device__ void differentiate(float scale, int query_lead) {
    const auto& tiles = shared_memory<BackwardTiles<T>>();
    repeat<4 * Fragment::kGroups>([&](int i) {
      const int row = Fragment::row(i % 4 / 2);
      const int column = Fragment::column(i / 4, i % 2);
      const int query = kByKey ? column : row;
      const int key = kByKey ? row : column;
      float& weight = weights.at[i / 4][i % 4];
      float& d_score = d_scores.at[i / 4][i % 4];
      weight =
          key <= query + query_lead ? fast_exp2(weight * (scale * kLog2E) - tiles.log_sum_exp[query]) : 0;
      d_score = scale * weight * (d_score - tiles.offsets[query]);
    });
  }
};

template <typename T>
__global__ void __launch_bounds__(kTileThreads)
    query_gradient_kernel(AttentionBackward op, AttentionShape shape, ConstTensor offsets) {
  const AttentionBlock block(shape);
  const int first_query = (shape.tiles - 1 - block.tile) * kTile;
  if (first_query >= block.sequence.length) return;
  Fragment d_queries;
  for (int first_key = 0; first_key <= first_query; first_key += kTile) {
    const TilePair<T, false> pair(op, block, offsets, first_query, first_key, first_key == 0);
    add_weighted(d_queries, pair.d_scores, shared_memory<BackwardTiles<T>>().keys());
  }
  write(d_queries, block.window<T>(op.d_qkv, Part::query).from(first_query, block.slab * kTile));
}

template <typename T>
__global__ void __launch_bounds__(kTileThreads)
    key_gradient_kernel(AttentionBackward op, AttentionShape shape, ConstTensor offsets) {
  const AttentionBlock block(shape);
  const int first_key = block.tile * kTile;
  if (first_key >= block.sequence.length) return;
  Fragment d_keys;
  Fragment d_values;
  for (AttentionBlock member = block; member.head < block.head + shape.block_heads; ++member.head) {
    for (int first_query = first_key; first_query < block.sequence.length; first_query += kTile) {
      const TilePair<T, true> pair(op, member, offsets, first_query, first_key, first_query == first_key);
      add_weighted(d_values, pair.weights, shared_memory<BackwardTiles<T>>().d_out);
      add_weighted(d_keys, pair.d_scores, shared_memory<BackwardTiles<T>>().queries);
    }
  }
  write(d_keys, block.window<T>(op.d_qkv, Part::key).from(first_key, block.slab * kTile));
  write(d_values, block.window<T>(op.d_qkv, Part::value).from(first_key, block.slab * kTile));
}

}  // namespace

void run(const Attention& op, const Queue& queue) {
  const AttentionShape shape(op);
  with_type(op.qkv.dtype, [&]<typename T>(T) {
    launch(attention_kernel<T>, {shape.blocks, kTileThreads, sizeof(ForwardTiles<T>)}, queue, op, shape);
  });
}

void run(const AttentionBackward& op, const Queue& queue) {
  const AttentionShape shape(op);
  const Tensor offsets{queue.scratch.data(), DType::f32, op.qkv.rows, op.heads};
  with_type(op.qkv.dtype, [&]<typename T>(T) {
    launch(attention_offsets_kernel<T>, {shape.blocks, kTileThreads}, queue, op, shape, offsets);
    const Grid grid{shape.blocks, kTileThreads, sizeof(BackwardTiles<T>)};
    launch(query_gradient_kernel<T>, grid, queue, op, shape, offsets);
    const AttentionShape grouped = shape.by_group();
    launch(key_gradient_kernel<T>, {grouped.blocks, grid.threads, grid.shared_bytes}, queue, op, grouped,
           offsets);
  });
}

}  // namespace gptsmith::cuda::kernels
