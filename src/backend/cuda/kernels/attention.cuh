// What the tiled attention kernels share.
#pragma once

#include "backend/cuda/kernels/fragment.cuh"
#include "backend/cuda/scratch.h"

namespace gptsmith::cuda::kernels {

// What all blocks share.
struct AttentionShape {
  const Sequence* sequences;
  int heads;
  int group;            // Query heads that share their keys and values.
  int block_heads = 1;  // Query heads that a block takes, one after another.
  int head_size;
  int slabs;
  int tiles;  // Of the longest sequence.
  float scale;
  int64_t blocks;

  template <typename Op>
  explicit AttentionShape(const Op& op)
      : sequences(op.sequences.on_device.template as<Sequence>()),
        heads(static_cast<int>(op.heads)),
        group(static_cast<int>(op.heads / op.kv_heads)),
        head_size(static_cast<int>(op.out.columns / op.heads)),
        slabs(static_cast<int>(divide_up(head_size, kTile))),
        tiles(static_cast<int>(divide_up(longest(op.sequences), kTile))),
        scale(1 / std::sqrt(static_cast<float>(head_size))),
        blocks(std::ssize(op.sequences.on_host) * heads * slabs * tiles) {}

  // For the gradients of keys and values, which are sums over a group.
  AttentionShape by_group() const {
    AttentionShape grouped = *this;
    grouped.block_heads = group;
    grouped.blocks /= group;
    return grouped;
  }
};

enum class Part : uint8_t { query, key, value };

// One block's place. The blocks of a head are neighbours, so they find its keys in the cache.
struct AttentionBlock {
  AttentionShape shape;
  int tile;
  int slab;
  int head;
  Sequence sequence;

  __device__ explicit AttentionBlock(const AttentionShape& all) : shape(all) {
    const auto index = static_cast<int>(block_index());
    tile = index % all.tiles;
    slab = index / all.tiles % all.slabs;
    const int heads_before = index / all.tiles / all.slabs * all.block_heads;
    head = heads_before % all.heads;
    sequence = all.sequences[heads_before / all.heads];
  }

  __device__ int first_column(Part part) const {
    if (part == Part::query) return head * shape.head_size;
    return (shape.heads + ((part == Part::value ? shape.heads : 0) + head) / shape.group) * shape.head_size;
  }

  // This head's channels of some rows.
  template <typename T, typename Byte>
  __device__ Window<ElementOf<T, Byte>> window(const BasicTensor<Byte>& tensor, Part part, int begin,
                                               int length) const {
    return {row_of<T>(tensor, begin) + first_column(part), tensor.stride, length, shape.head_size};
  }

  template <typename T, typename Byte>
  __device__ Window<ElementOf<T, Byte>> window(const BasicTensor<Byte>& tensor,
                                               Part part = Part::query) const {
    return window<T>(tensor, part, sequence.begin, sequence.length);
  }

  // This head's value for each token of the sequence.
  template <typename Byte>
  __device__ ElementOf<float, Byte>* statistics(const BasicTensor<Byte>& tensor) const {
    return row_of<float>(tensor, sequence.begin) + int64_t{head} * sequence.length;
  }

  // The first channel of each slab in turn. The block's own comes last, so that it stays in shared memory.
  __device__ int slab_column(int turn) const { return (slab + 1 + turn) % shape.slabs * kTile; }
};

// The softmax of a thread's two rows over the keys so far.
class OnlineSoftmax {
 public:
  __device__ explicit OnlineSoftmax(float scale) : to_base_2_(scale * kLog2E) {}

  // Turns unscaled scores into unnormalised weights, and brings `out` to the same scale.
  __device__ void weigh(Fragment& scores, Fragment& out) {
    float latest[2] = {-INFINITY, -INFINITY};
    scores.for_each(
        [&](float score, int half, int /*column*/) { latest[half] = fmaxf(latest[half], score); });
    float shrink[2];
    repeat<2>([&](int half) {
      latest[half] =
          fmaxf(highest_[half], across_warp_lanes<Fragment::kRowLanes>(latest[half], Max{}) * to_base_2_);
      shrink[half] = fast_exp2(highest_[half] - latest[half]);
      highest_[half] = latest[half];
      own_total_[half] *= shrink[half];
    });
    scores.for_each([&](float& score, int half, int /*column*/) {
      score = fast_exp2(fmaf(score, to_base_2_, -highest_[half]));
      own_total_[half] += score;
    });
    out.for_each([&](float& value, int half, int /*column*/) { value *= shrink[half]; });
  }

  // Normalises `out`, and writes it with its log-sum-exp.
  template <typename T>
  __device__ void finish(Fragment& out, const Attention& op, const AttentionBlock& block,
                         int first_row) const {
    float share[2];
    repeat<2>([&](int half) {
      const float total = across_warp_lanes<Fragment::kRowLanes>(own_total_[half], Sum{});
      share[half] = fast_reciprocal(total);
      const int row = first_row + Fragment::row(half);
      if (row < block.sequence.length && block.slab == 0 && Fragment::column(0, 0) == 0) {
        block.statistics(op.log_sum_exp)[row] = fmaf(highest_[half], kLn2, logf(total));
      }
    });
    out.for_each([&](float& value, int half, int /*column*/) { value *= share[half]; });
    write(out, block.window<T>(op.out).from(first_row, block.slab * kTile));
  }

 private:
  static constexpr float kLn2 = 0.693147181F;

  float to_base_2_;
  float highest_[2] = {-INFINITY, -INFINITY};
  float own_total_[2] = {};  // Over this warp lane's columns only.
};

}  // namespace gptsmith::cuda::kernels
