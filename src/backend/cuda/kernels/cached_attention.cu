// Attention for decoding. A row of the cache holds one position's keys and then its values, as in qkv.
#include "backend/cuda/kernels/common.cuh"

namespace gptsmith::cuda::kernels {
namespace {

// Where one new row belongs.
struct CachePlace {
  int64_t first_row;  // Of its stream in the cache.
  int64_t position;

  __device__ CachePlace(const CachedAttention& op, int64_t row) {
    const int64_t new_rows = op.qkv.rows / op.sequences;
    first_row = row / new_rows * (op.cache.rows / op.sequences);
    position = op.past + row % new_rows;
  }
};

template <typename T>
__global__ void append_to_cache_kernel(CachedAttention op) {
  const CachePlace place(op, block_index());
  const T* source = row_of<T>(op.qkv, block_index()) + op.out.columns;
  T* target = row_of<T>(op.cache, place.first_row + place.position);
  for (int column = thread_index() * kPack; column < op.cache.columns; column += kBlock * kPack) {
    store(target + column, op.cache.columns - column, load(source + column, op.cache.columns - column));
  }
}

constexpr int kTeamLanes = 8;
constexpr int kTeams = kBlock / kTeamLanes;
constexpr int kTeamChannels = kTeamLanes * kPack;

// Each team's softmax over its share of the keys.
struct TeamResults {
  float highest[kTeams];
  float total[kTeams];
  float out[kTeams][kTeamChannels];
};

// A block for 64 channels of one head of one new row. With a single row there is little else to spread over
// the card, so the keys are dealt out to teams of eight warp lanes, whose results are merged at the end.
template <typename T>
__global__ void cached_attention_kernel(CachedAttention op, int slabs, float scale) {
  const auto head_size = static_cast<int>(op.out.columns / op.heads);
  const int slab_column = static_cast<int>(block_index() % slabs) * kTeamChannels;
  const int64_t head_column = block_index() / slabs % op.heads * head_size;
  const int64_t key_column = block_index() / slabs % op.heads / (op.heads / op.kv_heads) * head_size;
  const int64_t row = block_index() / slabs / op.heads;
  const CachePlace place(op, row);
  const int team = thread_index() / kTeamLanes;
  const int own_column = thread_index() % kTeamLanes * kPack;
  const T* query = row_of<T>(op.qkv, row) + head_column;

  float highest = -INFINITY;
  float total = 0;
  float out[kPack] = {};
  for (int64_t first_key = 0; first_key <= place.position; first_key += kTeams) {
    const bool has_key = first_key + team <= place.position;
    const int channels = has_key ? head_size : 0;
    const T* key = row_of<T>(op.cache, place.first_row + first_key + team) + key_column;
    const Pack<T> value =
        load(key + op.cache.columns / 2 + slab_column + own_column, channels - slab_column - own_column);
    float dot = 0;
    for (int column = own_column; column < channels; column += kTeamChannels) {
      const Pack<T> a = load(query + column, channels - column);
      const Pack<T> b = load(key + column, channels - column);
      repeat<kPack>([&](int i) { dot += a[i] * b[i]; });
    }
    const float score = across_warp_lanes<kTeamLanes>(dot, Sum{}) * (scale * kLog2E);
    if (!has_key) continue;
    const float latest = fmaxf(highest, score);
    const float shrink = fast_exp2(highest - latest);
    const float weight = fast_exp2(score - latest);
    highest = latest;
    total = total * shrink + weight;
    repeat<kPack>([&](int i) { out[i] = out[i] * shrink + weight * value[i]; });
  }

  auto& results = shared_memory<TeamResults>();
  if (own_column == 0) {
    results.highest[team] = highest;
    results.total[team] = total;
  }
  repeat<kPack>([&](int i) { results.out[team][own_column + i] = out[i]; });
  __syncthreads();

  const int channel = thread_index();
  if (channel >= kTeamChannels || slab_column + channel >= head_size) return;
  for (const float other : results.highest) highest = fmaxf(highest, other);
  float sum = 0;
  total = 0;
  for (int other = 0; other < kTeams; ++other) {
    const float weight = fast_exp2(results.highest[other] - highest);
    total += weight * results.total[other];
    sum += weight * results.out[other][channel];
  }
  assign(row_of<T>(op.out, row)[head_column + slab_column + channel], sum / total);
}

}  // namespace

void run(const CachedAttention& op, const Queue& queue) {
  const int64_t head_size = op.out.columns / op.heads;
  const auto slabs = static_cast<int>(divide_up(head_size, kTeamChannels));
  with_type(op.qkv.dtype, [&]<typename T>(T) {
    launch(append_to_cache_kernel<T>, {.blocks = op.qkv.rows}, queue, op);
    launch(cached_attention_kernel<T>, {op.qkv.rows * op.heads * slabs, kBlock, sizeof(TeamResults)}, queue,
           op, slabs, 1 / std::sqrt(static_cast<float>(head_size)));
  });
}

}  // namespace gptsmith::cuda::kernels
