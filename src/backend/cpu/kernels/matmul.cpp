// A product is cut three times, once for each level of the cache:
//   panels  are packed by all threads together, and are small enough for the last level;
//   patches of the result are the tasks, each summed in a private buffer in the second level;
//   tiles   are summed in registers, from a few rows of the left factor that stay in the first level.
#include "backend/cpu/kernels/matmul.h"

#include <array>

#include "backend/cpu/kernels/functions.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPanelBytes = 10 * kMiB;
constexpr int64_t kMaxPanelDepth = 16 * kBlockDepth;
constexpr int64_t kPatchRows = 192;
constexpr int64_t kPatchColumns = 192;
static_assert(kPatchColumns <= kSumStride);

alignas(kCacheLine) constexpr std::array<float, kMaxTileRows * kSumStride> kZeroSums{};

struct Range {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
  bool operator==(const Range&) const = default;
};

// [0, total) in the fewest pieces of at most `limit`, as equal as multiples of `granule` can be.
class Cut {
 public:
  Cut(int64_t total, int64_t limit, int64_t granule)
      : total_(total),
        granule_(granule),
        granules_(divide_up(total, granule)),
        pieces_(divide_up(granules_, std::max<int64_t>(limit / granule, 1))) {}

  int64_t pieces() const { return pieces_; }
  Range operator[](int64_t piece) const { return {start(piece), start(piece + 1) - start(piece)}; }

 private:
  int64_t start(int64_t piece) const { return std::min(total_, granules_ * piece / pieces_ * granule_); }

  int64_t total_;
  int64_t granule_;
  int64_t granules_;
  int64_t pieces_;
};

// Room for some lines of a factor over some depth, packed block after block.
class Panel {
 public:
  Panel(Context& context, const Factor& factor, int64_t lines, int64_t depth, int64_t tile_lines, int64_t interleave)
      : factor_(factor), precision_(context.precision), tile_lines_(tile_lines), interleave_(interleave) {
    const int64_t whole = round_up(lines, kLineGroup) * divide_up(depth, kBlockDepth);
    scales_ = context.take(std::min(whole, capacity(precision_)), 1);
    words_ = context.take(scales_.rows, words_per_block(precision_));
  }

  // In lines times blocks.
  static int64_t capacity(Precision precision) { return kPanelBytes / size_of(DType::f32) / words_per_block(precision); }

  // Returns the number of packing tasks that it takes to hold this part: none if it is there already.
  int64_t select(Range lines, Range depth) {
    if (lines == lines_ && depth == depth_) return 0;
    lines_ = lines;
    depth_ = depth;
    groups_ = divide_up(lines.count, kLineGroup);
    return groups_ * blocks();
  }

  // Tasks follow the order of the source in memory.
  void pack_part(int64_t task, float* scratch) const {
    const bool by_rows = factor_.lines == Lines::rows;
    const int64_t block = by_rows ? task % blocks() : task / groups_;
    const int64_t line = (by_rows ? task / blocks() : task % groups_) * kLineGroup;
    const int64_t lines = std::min(kLineGroup, lines_.count - line);
    pack(precision_,
         {.source = factor_.from(lines_.first + line, depth_.first + block * kBlockDepth),
          .lines = lines,
          .padded_lines = round_up(round_up(lines, tile_lines_), kLineGranule),
          .depth = depth_of(block),
          .interleave = interleave_,
          .words = words(block, line),
          .scales = scales(block, line)},
         scratch);
  }

  Range lines() const { return lines_; }
  Range depth() const { return depth_; }
  int64_t blocks() const { return divide_up(depth_.count, kBlockDepth); }
  int64_t depth_of(int64_t block) const { return std::min(kBlockDepth, depth_.count - block * kBlockDepth); }
  Word* words(int64_t block, int64_t line) const { return floats_at(words_, block * groups_ * kLineGroup + line); }
  float* scales(int64_t block, int64_t line) const { return floats_at(scales_, block * groups_ * kLineGroup + line); }

 private:
  Factor factor_;
  Precision precision_;
  int64_t tile_lines_;
  int64_t interleave_;
  Tensor scales_;
  Tensor words_;
  Range lines_;
  Range depth_;
  int64_t groups_ = 0;
};

class Multiplication {
 public:
  Multiplication(Context& context, const Product& product)
      : context_(context),
        product_(product),
        kernel_(context.micro_kernel),
        left_(context, product.left, product.rows, product.depth, kernel_.rows, 1),
        right_(context, product.right, product.columns, product.depth, kernel_.columns, kernel_.columns),
        scratch_(context.take_per_thread(std::max(kPackScratch, kPatchRows * kSumStride))) {}

  // The factor with fewer lines is packed once for each depth, if it fits, and the other streams past it.
  void run() {
    const int64_t capacity = Panel::capacity(context_.precision);
    const int64_t fewer_lines = round_up(std::min(product_.rows, product_.columns), kLineGroup);
    const Cut depths(product_.depth, std::min(kMaxPanelDepth, capacity / fewer_lines * kBlockDepth), kBlockDepth);
    const bool needs_copy = depths.pieces() > 1 && product_.out.dtype != DType::f32;
    unfinished_ = needs_copy ? context_.take(product_.rows, product_.columns) : product_.out;
    for (int64_t piece = 0; piece < depths.pieces(); ++piece) {
      const int64_t lines = capacity / divide_up(depths[piece].count, kBlockDepth);
      const Cut rows(product_.rows, lines, kLineGroup);
      const Cut columns(product_.columns, lines, kLineGroup);
      for (int64_t panel = 0; panel < rows.pieces() * columns.pieces(); ++panel) {
        pack_panels(rows[panel / columns.pieces()], columns[panel % columns.pieces()], depths[piece]);
        multiply_panels();
      }
    }
  }

 private:
  void pack_panels(Range rows, Range columns, Range depth) {
    const int64_t left_tasks = left_.select(rows, depth);
    context_.parallel(left_tasks + right_.select(columns, depth), [&](int64_t task, int thread) {
      if (task < left_tasks) return left_.pack_part(task, floats_at(scratch_, thread));
      right_.pack_part(task - left_tasks, floats_at(scratch_, thread));
    });
  }

  // Patches shrink until each thread has several, so that few cores idle at the end. No bit depends on it.
  void multiply_panels() const {
    const int64_t wanted = context_.threads == 1 ? 1 : 8 * context_.threads;
    int64_t height = kPatchRows;
    int64_t width = kPatchColumns;
    while (divide_up(left_.lines().count, height) * divide_up(right_.lines().count, width) < wanted && width > 48) {
      (height >= width ? height : width) /= 2;
    }
    const Cut rows(left_.lines().count, height, kernel_.rows);
    const Cut columns(right_.lines().count, width, kernel_.columns);
    context_.parallel(rows.pieces() * columns.pieces(), [&](int64_t task, int thread) {
      multiply_patch(rows[task / columns.pieces()], columns[task % columns.pieces()], floats_at(scratch_, thread));
    });
  }

  // Ranges count from the start of the panels.
  void multiply_patch(Range rows, Range columns, float* patch) const {
    const bool resumes = left_.depth().first > 0 || product_.write == Write::accumulate;
    for (int64_t block = 0; block < left_.blocks(); ++block) {
      for (int64_t row = rows.first; row < rows.end(); row += kernel_.rows) {
        const Range strip{row, std::min(kernel_.rows, rows.end() - row)};
        float* sums = patch + (left_.blocks() > 1 ? (row - rows.first) * kSumStride : 0);
        if (block == 0 && resumes) load_strip(strip, columns, sums);
        multiply_strip(block, strip, columns, block > 0 || resumes ? sums : kZeroSums.data(), sums);
        if (block == left_.blocks() - 1) store_strip(strip, columns, sums);
      }
    }
  }

  void multiply_strip(int64_t block, Range rows, Range columns, const float* previous, float* sums) const {
    TileJob job{.left = left_.words(block, rows.first),
                .left_scales = left_.scales(block, rows.first),
                .steps = round_up(left_.depth_of(block), kDepthGranule) / values_per_word(context_.precision)};
    for (int64_t column = 0; column < columns.count; column += kernel_.columns) {
      job.right = right_.words(block, columns.first + column);
      job.right_scales = right_.scales(block, columns.first + column);
      job.previous = previous + column;
      job.sums = sums + column;
      kernel_.multiply(&job);
    }
  }

  void load_strip(Range rows, Range columns, float* sums) const {
    const Tensor& source = left_.depth().first > 0 ? unfinished_ : product_.out;
    for (int64_t i = 0; i < rows.count; ++i) {
      copy_row(corner(source, left_.lines().first + rows.first + i, right_.lines().first + columns.first),
               as_row(sums + i * kSumStride), columns.count);
    }
  }

  void store_strip(Range rows, Range columns, float* sums) const {
    const int64_t column = right_.lines().first + columns.first;
    for (int64_t i = 0; i < rows.count; ++i) {
      const int64_t row = left_.lines().first + rows.first + i;
      if (left_.depth().end() == product_.depth) {
        finish_row(product_, row, column, sums + i * kSumStride, columns.count);
      } else {
        copy_row(as_row(sums + i * kSumStride), corner(unfinished_, row, column), columns.count);
      }
    }
  }

  Context& context_;
  const Product& product_;
  MicroKernel kernel_;
  Panel left_;
  Panel right_;
  Tensor scratch_;
  Tensor unfinished_;  // Holds the sums in fp32 between panels of different depth.
};

}  // namespace

void multiply(Context& context, const Product& product) {
  const Context::Scope scope(context);
  Multiplication(context, product).run();
}

void finish_row(const Product& product, int64_t row, int64_t column, float* sums, int64_t length) {
  const auto part_of = [&](const Tensor& matrix, int64_t first_row) { return matrix ? corner(matrix, first_row, column) : Tensor{}; };
  const Tensor values = as_row(sums);
  const Tensor out = part_of(product.out, row);
  const Tensor bias = part_of(product.bias, 0);
  const Tensor residual = part_of(product.residual, row);
  const Tensor gelu_input = part_of(product.gelu_input, row);
  for_each_vector(length, [&](Lanes at) GPTSMITH_INLINE {
    Floats value = at.read(values);
    if (bias) value += at.read(bias);
    if (residual) value += at.read(residual);
    if (gelu_input) value *= gelu_slope(at.read(gelu_input));
    at.write(out, value);
  });
  // This reads `out` back, to start from the same rounded values as Gelu would.
  if (const Tensor activated = part_of(product.activated, row)) {
    for_each_vector(length, [&](Lanes at) GPTSMITH_INLINE { at.write(activated, gelu(at.read(out))); });
  }
}

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
