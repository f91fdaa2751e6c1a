// The attention of kernels/attention.cu on Hopper's units. Its backward pass is deterministic without keeping
// the gradient of every score in memory, as cuDNN's must.
//
// A block is one group of four warps, which multiplies and then works on the scores. Several blocks share a
// multiprocessor, so one's exponentials overlap another's products.
#include "backend/cuda/hopper/boxes.cuh"
#include "backend/cuda/kernels/attention.cuh"

namespace gptsmith::cuda::kernels::hopper {
namespace {

// Where a run of boxes starts. Each next one is 64 rows further down.
struct BoxSource {
  const CUtensorMap& map;
  int row;
  int column;
};

// Passes pairs of boxes through shared memory. Thread 0 starts the copies.
template <int kStages>
class PairPipeline {
 public:
  struct Pair {
    Box first;
    Box second;
  };
  struct Shared {
    Pair pairs[kStages];
    Barrier filled[kStages];
  };

  // It goes down `turns` boxes of each of `heads` neighbouring heads.
  __device__ PairPipeline(Shared& shared, const BoxSource& first, const BoxSource& second, int turns,
                          int heads = 1)
      : shared_(shared), first_(first), second_(second), turns_(turns), heads_(heads) {
    repeat<kStages>([&](int turn) {
      if (thread_index() == 0) shared_.filled[turn].initialize(1);
      request(turn);
    });
    __syncthreads();
  }

  __device__ const Pair& wait_for(int turn) const {
    shared_.filled[turn % kStages].wait(turn / kStages);
    return shared_.pairs[turn % kStages];
  }

  // All threads call it, once their products have finished with the turn's pair.
  __device__ void release(int turn) {
    __syncthreads();
    request(turn + kStages);
  }

 private:
  __device__ void request(int turn) {
    if (thread_index() != 0 || turn >= turns_ * heads_) return;
    const int down = (heads_ == 1 ? turn : turn % turns_) * kTile;
    const int across = (heads_ == 1 ? 0 : turn / turns_) * kTile;
    Pair& pair = shared_.pairs[turn % kStages];
    Barrier& filled = shared_.filled[turn % kStages];
    filled.arrive_and_expect(sizeof pair);
    start_copy(&pair.first, first_.map, first_.row + down, first_.column + across, filled);
    start_copy(&pair.second, second_.map, second_.row + down, second_.column + across, filled);
  }

  Shared& shared_;
  BoxSource first_;
  BoxSource second_;
  int turns_;
  int heads_;
};

// The boxes that a block keeps from start to end. They would be cheaper in registers, but ptxas 13.0
// overwrites a product's register operand that is carried round a loop.
template <int kCount>
struct OwnBoxes {
  Box boxes[kCount];
  Barrier filled;

  // A __syncthreads must come before anyone waits for `filled`.
  __device__ void request(const BoxSource (&sources)[kCount]) {
    if (thread_index() != 0) return;
    filled.initialize(1);
    filled.arrive_and_expect(sizeof boxes);
    repeat<kCount>(
        [&](int i) { start_copy(&boxes[i], sources[i].map, sources[i].row, sources[i].column, filled); });
  }
};

template <int kOwn, int kStages>
struct AttentionShared {
  using Pipeline = PairPipeline<kStages>;
  typename Pipeline::Shared pipeline;
  OwnBoxes<kOwn> own;
};

// The stages are as many as let four blocks, or three, share a multiprocessor.
using ForwardShared = AttentionShared<1, 2>;
using QueryGradientShared = AttentionShared<2, 3>;

__device__ inline BoxSource source_of(const CUtensorMap& map, const AttentionBlock& block, Part part,
                                      int first_row = 0) {
  return {map, block.sequence.begin + first_row, block.first_column(part)};
}

// On the diagonal. Rows past a sequence's end belong to the next one, but they are masked as the future too.
template <bool kRowsAreKeys>
__device__ void mask_future(Fragment& scores) {
  scores.for_each([](float& score, int half, int column) {
    if (kRowsAreKeys ? Fragment::row(half) > column : column > Fragment::row(half)) score = -INFINITY;
  });
}

__global__ void __launch_bounds__(kTileThreads, 4)
    forward_kernel(Attention op, AttentionShape shape, const __grid_constant__ CUtensorMap qkv) {
  const AttentionBlock block(shape);
  const int last_turn = shape.tiles - 1 - block.tile;  // The longest work starts first.
  const int first_row = last_turn * kTile;
  if (first_row >= block.sequence.length) return;
  auto& shared = shared_memory<ForwardShared>();
  shared.own.request({source_of(qkv, block, Part::query, first_row)});
  ForwardShared::Pipeline pipeline(shared.pipeline, source_of(qkv, block, Part::key),
                                   source_of(qkv, block, Part::value), last_turn + 1);
  const auto& [queries] = shared.own.boxes;
  shared.own.filled.wait(0);

  Fragment out;
  OnlineSoftmax softmax(shape.scale);
  for (int turn = 0; turn <= last_turn; ++turn) {
    const auto& [keys, values] = pipeline.wait_for(turn);
    Fragment scores;
    open_products();
    start_dots(scores, queries, keys);
    commit_products();
    finish_products(scores);

    if (turn == last_turn) mask_future<false>(scores);
    softmax.weigh(scores, out);
    Bf16Fragment weights(scores);
    pin(out);
    pin(weights);
    open_products();
    start_weighted(out, weights, values);
    commit_products();
    finish_products(out, weights);
    pipeline.release(turn);
  }
  softmax.finish<Bf16>(out, op, block, first_row);
}

// It also leaves each query's offset for the kernel below.
__global__ void __launch_bounds__(kTileThreads, 3)
    query_gradient_kernel(AttentionBackward op, AttentionShape shape, Tensor all_offsets,
                          const __grid_constant__ CUtensorMap qkv,
                          const __grid_constant__ CUtensorMap d_outs) {
  const AttentionBlock block(shape);
  const int last_turn = shape.tiles - 1 - block.tile;
  const int first_row = last_turn * kTile;
  if (first_row >= block.sequence.length) return;
  auto& shared = shared_memory<QueryGradientShared>();
  shared.own.request(
      {source_of(qkv, block, Part::query, first_row), source_of(d_outs, block, Part::query, first_row)});
  QueryGradientShared::Pipeline pipeline(shared.pipeline, source_of(qkv, block, Part::key),
                                         source_of(qkv, block, Part::value), last_turn + 1);
  const Bf16Fragment own_d_out(block.window<Bf16>(op.d_out).from(first_row, 0));
  const Bf16Fragment out(block.window<Bf16>(op.out).from(first_row, 0));

  float log_sum_exp[2];
  float offsets[2];
  repeat<2>([&](int half) {
    const int row = first_row + Fragment::row(half);
    const bool exists = row < block.sequence.length;
    log_sum_exp[half] = exists ? block.statistics(op.log_sum_exp)[row] * kLog2E : INFINITY;
    offsets[half] = out.row_dot(own_d_out, half);
    if (exists && Fragment::column(0, 0) == 0) block.statistics(all_offsets)[row] = offsets[half];
  });

  const auto& [queries, d_out] = shared.own.boxes;
  shared.own.filled.wait(0);
  Fragment d_queries;
  for (int turn = 0; turn <= last_turn; ++turn) {
    const auto& [keys, values] = pipeline.wait_for(turn);
    Fragment scores;
    Fragment d_weights;
    open_products();
    start_dots(scores, queries, keys);
    commit_products();
    start_dots(d_weights, d_out, values);
    commit_products();
    wait_for_products<1>();
    pin(scores);

    if (turn == last_turn) mask_future<false>(scores);
    scores.for_each([&](float& score, int half, int /*column*/) {
      score = fast_exp2(score * (shape.scale * kLog2E) - log_sum_exp[half]);
    });
    finish_products(d_weights);
    repeat<4 * Fragment::kGroups>(
        [&](int i) { scores.at[i / 4][i % 4] *= d_weights.at[i / 4][i % 4] - offsets[i % 4 / 2]; });
    Bf16Fragment d_scores(scores);
    pin(d_scores);
    open_products();
    start_weighted(d_queries, d_scores, keys);
    commit_products();
    finish_products(d_queries, d_scores);
    pipeline.release(turn);
  }
  d_queries.scale(shape.scale);
  write(d_queries, block.window<Bf16>(op.d_qkv, Part::query).from(first_row, 0));
}

struct KeyGradientShared : AttentionShared<2, 3> {
  alignas(8) float statistics[2][2 * kTile];  // For even and odd turns: each query's log-sum-exp, then its
                                              // offset.
};

// The fragments' rows are keys here, and their columns queries. Without kGrouped, no head shares its keys,
// and the loop needs no divisions.
template <bool kGrouped>
__global__ void __launch_bounds__(kTileThreads, 3)
    key_gradient_kernel(AttentionBackward op, AttentionShape shape, ConstTensor offsets,
                        const __grid_constant__ CUtensorMap qkv, const __grid_constant__ CUtensorMap d_outs) {
  auto& shared = shared_memory<KeyGradientShared>();
  const AttentionBlock block(shape);
  const int first_row = block.tile * kTile;
  const int rows = block.sequence.length - first_row;
  if (rows <= 0) return;
  shared.own.request(
      {source_of(qkv, block, Part::key, first_row), source_of(qkv, block, Part::value, first_row)});
  // Queries past the end get a weight of zero.
  const bool is_offset = thread_index() >= kTile;
  const float* own_statistics =
      (is_offset ? block.statistics(offsets) : block.statistics(op.log_sum_exp)) + first_row;
  const int turns = (rows + kTile - 1) / kTile;  // Of each head.
  const int heads = kGrouped ? shape.group : 1;
  const auto fetch_statistic = [&](int turn) {
    const int head = kGrouped ? turn / turns : 0;
    const int query = (turn - head * turns) * kTile + thread_index() % kTile;
    if (query < rows && head < heads) return own_statistics[head * block.sequence.length + query];
    return is_offset ? 0 : INFINITY;
  };
  const auto share_statistic = [&](int turn, float value) {
    shared.statistics[turn % 2][thread_index()] = is_offset ? value : value * kLog2E;
  };
  share_statistic(0, fetch_statistic(0));
  KeyGradientShared::Pipeline pipeline(shared.pipeline, source_of(qkv, block, Part::query, first_row),
                                       source_of(d_outs, block, Part::query, first_row), turns, heads);
  const auto& [keys, values] = shared.own.boxes;
  shared.own.filled.wait(0);

  Fragment d_keys;
  Fragment d_values;
  for (int turn = 0; turn < turns * heads; ++turn) {
    const float next_statistic = fetch_statistic(turn + 1);
    const float* statistics = shared.statistics[turn % 2];
    const auto& [queries, d_out] = pipeline.wait_for(turn);
    Fragment scores;
    Fragment d_weights;
    open_products();
    start_dots(scores, keys, queries);
    commit_products();
    start_dots(d_weights, values, d_out);
    commit_products();
    wait_for_products<1>();
    pin(scores);

    if ((kGrouped ? turn % turns : turn) == 0) mask_future<true>(scores);
    scores.for_each([&](float& score, int /*half*/, int column) {
      score = fast_exp2(score * (shape.scale * kLog2E) - statistics[column]);
    });
    finish_products(d_weights);
    repeat<4 * Fragment::kGroups>([&](int i) {
      float& d_weight = d_weights.at[i / 4][i % 4];
      d_weight = scores.at[i / 4][i % 4] * (d_weight - statistics[kTile + Fragment::column(i / 4, i % 2)]);
    });
    Bf16Fragment weights(scores);
    Bf16Fragment d_scores(d_weights);
    pin(weights);
    pin(d_scores);
    open_products();
    start_weighted(d_values, weights, d_out);
    start_weighted(d_keys, d_scores, queries);
    commit_products();
    share_statistic(turn + 1, next_statistic);
    finish_products(d_values, d_keys, weights, d_scores);
    pipeline.release(turn);
  }
  d_keys.scale(shape.scale);
  write(d_keys, block.window<Bf16>(op.d_qkv, Part::key).from(first_row, 0));
  write(d_values, block.window<Bf16>(op.d_qkv, Part::value).from(first_row, 0));
}

template <typename Op>
bool suits_attention(const Op& op) {
  const auto has_prefix = [](const Sequence& sequence) { return sequence.prefix_length > 0; };
  return suits_boxes(op.qkv) && op.out.columns == op.heads * kTile &&
         std::none_of(op.sequences.on_host.begin(), op.sequences.on_host.end(), has_prefix);
}

}  // namespace

bool suits(const Attention& op) { return suits_attention(op); }

bool suits(const AttentionBackward& op) { return suits_attention(op) && suits_boxes(op.d_out); }

void run(const Attention& op, const Queue& queue) {
  const AttentionShape shape(op);
  launch(forward_kernel, {shape.blocks, kTileThreads, sizeof(ForwardShared)}, queue, op, shape,
         box_map(op.qkv));
}

void run(const AttentionBackward& op, const Queue& queue) {
  const AttentionShape shape(op);
  const Tensor offsets{queue.scratch.data(), DType::f32, op.qkv.rows, op.heads};
  const CUtensorMap qkv = box_map(op.qkv);
  launch(query_gradient_kernel, {shape.blocks, kTileThreads, sizeof(QueryGradientShared)}, queue, op, shape,
         offsets, qkv, box_map(op.d_out));
  const AttentionShape grouped = shape.by_group();
  launch(shape.group > 1 ? key_gradient_kernel<true> : key_gradient_kernel<false>,
         {grouped.blocks, kTileThreads, sizeof(KeyGradientShared)}, queue, op, grouped, offsets, qkv,
         box_map(op.d_out));
}

}  // namespace gptsmith::cuda::kernels::hopper
