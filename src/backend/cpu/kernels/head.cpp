// The head and its cross-entropy.
//
// With p the softmax of a token's logits and t its target, d_logits = scale (p - onehot(t)). Entry t is
// often thousands of times larger than the others, and in a 16-bit block it would take their precision.
// So the products leave it out, and it is applied in fp32.
//
// Hidden states have much in common, and so have the rows of the table. Training in integers spends no bits
// on that: with m and c their mean rows, it multiplies hidden - m by table - c. Then
//
//   logits   = (hidden - m) (table - c)' + (table - c) m      but for hidden c, which the softmax drops
//   d_hidden = d_logits (table - c)                           since a token's d_logits sum to zero
//   d_table  = d_logits' (hidden - m) + (the column sums of d_logits) m
//
// In a sampled softmax the target's logit comes from outside, and its gradient goes back there.
//
// Scoring is not centred, because there a token's loss must not depend on the rest of the batch.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/kernels/matmul.h"
#include "backend/cpu/kernels/token_losses.h"

HWY_BEFORE_NAMESPACE();
namespace gptsmith::cpu::HWY_NAMESPACE {
namespace {

static_assert(kHeadGranule % kBlockDepth == 0, "the size of a chunk would change the table's gradient");

// Writes a mean of the rows row_of(0) to row_of(rows - 1). That of a few is as good a centre as that of all.
template <typename RowOf>
void find_centre(int64_t rows, const RowOf& row_of, const Tensor& mean) {
  const int64_t samples = std::min<int64_t>(rows, 256);
  fill(mean.as<float>(), mean.columns, 0);
  for (int64_t sample = 0; sample < samples; ++sample)
    add_scaled(row_of(sample * rows / samples), 1 / static_cast<float>(samples), mean, mean.columns);
}

void find_table_centre(const ConstTensor& table, int64_t vocab, const Tensor& mean) {
  find_centre(vocab, [&](int64_t row) { return row_at(table, row); }, mean);
}

Rounding rounding_of_logits(bool allows_int8) { return allows_int8 ? Rounding::coarse : Rounding::fine; }

class ChunkedHead {
 public:
  ChunkedHead(Context& context, const HeadLoss& op)
      : context_(context),
        op_(op),
        width_(op.hidden.columns),
        packed_(context, op.packed, width_, op.vocab),
        tokens_(context.take(op.hidden.rows, 1)),
        exact_(context.take(op.hidden.rows, 2)),
        rows_(context.take(std::min(op.logits.rows, op.hidden.rows), width_)),
        teacher_rows_(context.take(op.teacher_hidden ? rows_.rows : 0, op.teacher_hidden.columns)) {
    if (!op.d_hidden || !context.is_integer(Rounding::coarse)) return;
    hidden_mean_ = context.take(1, width_);
    table_mean_ = context.take(1, width_);
    mean_logits_ = context.take(1, op.vocab);
    if (op.d_token_table)
      column_sums_ = context.take(divide_up(op.hidden.rows, kBlockDepth), round_up(op.vocab, kLineGroup));
  }

  void run() {
    list_tokens();
    if (is_centred() && count_ > 0) find_means();
    for (int64_t first = 0; first < count_; first += rows_.rows) {
      const Range chunk{first, std::min(rows_.rows, count_ - first)};
      gather(chunk);
      score(chunk);
      if (op_.d_token_table) multiply_table_gradient(chunk);
      if (op_.d_hidden) multiply_hidden_gradient(chunk);
    }
    if (!op_.d_token_table) return;
    if (is_centred() && count_ > 0) add_mean_terms();
    if (!is_sampled()) add_target_terms();
    const int64_t written = count_ > 0 ? op_.vocab : 0;
    if (op_.write == Write::overwrite)
      HWY_NAMESPACE::run(context_,
                         Zero{op_.d_token_table.slice_rows(written, op_.d_token_table.rows - written)});
  }

 private:
  bool is_centred() const { return static_cast<bool>(hidden_mean_); }
  bool is_sampled() const { return static_cast<bool>(op_.sample.log_weights); }
  int64_t token_at(int64_t index) const { return tokens_.as<int32_t>()[index]; }
  int32_t target_of(int64_t token) const { return op_.targets.as<int32_t>()[token]; }
  ExactEntry& exact_entry(int64_t token) const { return exact_.as<ExactEntry>()[token]; }
  Factor table(Lines lines) const { return {op_.token_table, lines, floats_at(table_mean_, 0)}; }

  // The tokens that need logits. The others get their zeros here.
  void list_tokens() {
    count_ = op_.hidden.rows;  // For a context that only measures.
    context_.parallel(1, [&](int64_t /*task*/, int /*thread*/) {
      count_ = 0;
      for (int32_t token = 0; token < op_.hidden.rows; ++token) {
        if (op_.predictions || target_of(token) != kIgnoredTarget) {
          tokens_.as<int32_t>()[count_++] = token;
          continue;
        }
        op_.losses.as<float>()[token] = 0;
        if (op_.sample.d_target_logits) op_.sample.d_target_logits.as<float>()[token] = 0;
        if (op_.d_hidden)
          std::memset(row_at(op_.d_hidden, token).data, 0,
                      static_cast<size_t>(bytes_of(op_.d_hidden.dtype, width_)));
      }
    });
  }

  void find_means() const {
    context_.parallel(2, [&](int64_t is_table, int /*thread*/) {
      if (is_table != 0) return find_table_centre(op_.token_table, op_.vocab, table_mean_);
      find_centre(count_, [&](int64_t row) { return row_at(op_.hidden, token_at(row)); }, hidden_mean_);
    });
    for_each_row(context_, op_.token_table.slice_rows(0, op_.vocab), [&](int64_t row) {
      const ConstRow values = row_at(op_.token_table, row);
      const ConstRow table_mean = table_mean_;
      const ConstRow hidden_mean = hidden_mean_;
      Floats sum = zeros();
      for_each_vector(width_, [&](SimdLanes at) GPTSMITH_INLINE {
        sum = hn::MulAdd(at.read(values) - at.read(table_mean), at.read(hidden_mean), sum);
      });
      mean_logits_.as<float>()[row] = sum_of(sum);
      if (is_sampled()) mean_logits_.as<float>()[row] += op_.sample.log_weights.as<float>()[row];
    });
  }

  void gather(Range chunk) const {
    for_each_row(context_, rows_.slice_rows(0, chunk.count), [&](int64_t row) {
      const ConstRow hidden = row_at(op_.hidden, token_at(chunk.first + row));
      if (teacher_rows_)
        copy_row(row_at(op_.teacher_hidden, token_at(chunk.first + row)), row_at(teacher_rows_, row),
                 teacher_rows_.columns);
      if (is_centred()) return add(hidden, hidden_mean_, -1, row_at(rows_, row), width_);
      copy_row(hidden, row_at(rows_, row), width_);
    });
  }

  void score(Range chunk) const {
    const Tensor logits = op_.logits.slice_rows(0, chunk.count);
    multiply(context_, {.left = {rows_, Lines::rows},
                        .right = table(Lines::rows),
                        .rows = chunk.count,
                        .columns = op_.vocab,
                        .depth = width_,
                        .out = logits,
                        .rounding = rounding_of_logits(op_.allows_int8),
                        .packed_right = packed_.forward,
                        .start = is_centred() ? mean_logits_ : op_.sample.log_weights});
    if (teacher_rows_) {
      multiply(context_, {.left = {teacher_rows_, Lines::rows},
                          .right = {op_.teacher_table, Lines::rows},
                          .rows = chunk.count,
                          .columns = op_.vocab,
                          .depth = teacher_rows_.columns,
                          .out = op_.teacher_logits});
    }
    for_each_row(context_, logits, [&](int64_t row) {
      const int64_t token = token_at(chunk.first + row);
      const Tensor own = logits.slice_rows(row, 1);
      if (is_sampled()) return score_sampled(token, own);
      exact_entry(token) = teacher_rows_
                               ? distil_token(op_, token, own, op_.teacher_logits.slice_rows(row, 1))
                               : score_token(op_, token, own);
    });
  }

  void score_sampled(int64_t token, const Tensor& logits) const {
    const float dropped = is_centred() ? dot(row_at(op_.hidden, token), table_mean_, width_) : 0;
    const float d_logit =
        score_sampled_token(op_, token, logits, op_.sample.target_logits.as<float>()[token] - dropped);
    exact_entry(token) = {.gradient = d_logit};
    if (op_.d_hidden) op_.sample.d_target_logits.as<float>()[token] = d_logit;
  }

  void multiply_table_gradient(Range chunk) const {
    const int64_t block = chunk.first / kBlockDepth;
    multiply(context_, {.left = {op_.logits, Lines::columns},
                        .right = {rows_, Lines::columns},
                        .rows = op_.vocab,
                        .columns = width_,
                        .depth = chunk.count,
                        .out = op_.d_token_table,
                        .write = chunk.first == 0 ? op_.write : Write::accumulate,
                        .rounding = Rounding::coarse,
                        .left_sums = is_centred() ? column_sums_.slice_rows(block, column_sums_.rows - block)
                                                  : Tensor{}});
  }

  // It takes the place of the gathered rows, on its way back.
  void multiply_hidden_gradient(Range chunk) const {
    multiply(context_, {.left = {op_.logits, Lines::rows},
                        .right = table(Lines::columns),
                        .rows = chunk.count,
                        .columns = width_,
                        .depth = op_.vocab,
                        .out = rows_,
                        .rounding = Rounding::coarse,
                        .packed_right = packed_.backward});
    for_each_row(context_, rows_.slice_rows(0, chunk.count), [&](int64_t row) {
      const int64_t token = token_at(chunk.first + row);
      const auto [column, d_logit] = exact_entry(token);
      const Row gradient = row_at(rows_, row);
      if (is_centred()) add_scaled(table_mean_, -d_logit, gradient, width_);
      if (is_sampled()) return copy_row(gradient, row_at(op_.d_hidden, token), width_);
      add(gradient, row_at(op_.token_table, column), d_logit, row_at(op_.d_hidden, token), width_);
    });
  }

  // This and the next follow all the chunks, so that their size does not affect the order of a sum.
  void add_mean_terms() const {
    for_each_row(context_, op_.d_token_table.slice_rows(0, op_.vocab), [&](int64_t row) {
      float sum = 0;
      for (int64_t block = 0; block < divide_up(count_, kBlockDepth); ++block)
        sum += floats_at(column_sums_, block)[row];
      add_scaled(hidden_mean_, sum, row_at(op_.d_token_table, row), width_);
    });
  }

  // A target's row has one owner.
  void add_target_terms() const {
    context_.parallel(context_.threads(), [&](int64_t owner, int /*thread*/) {
      for (int64_t token = 0; token < op_.hidden.rows; ++token) {
        if (target_of(token) == kIgnoredTarget) continue;
        const auto [column, d_logit] = exact_entry(token);
        if (column % context_.threads() == owner)
          add_scaled(row_at(op_.hidden, token), d_logit, row_at(op_.d_token_table, column), width_);
      }
    });
  }

  Context& context_;
  const HeadLoss& op_;
  int64_t width_;
  PackedWeight<ConstTensor> packed_;
  int64_t count_ = 0;
  Tensor tokens_;  // The first count_ of them, as i32.
  Tensor exact_;   // An ExactEntry for each token.
  Tensor rows_;    // [chunk, C]
  Tensor teacher_rows_;

  // These are absent unless it is centred.
  Tensor hidden_mean_;
  Tensor table_mean_;
  Tensor mean_logits_;  // [1, V]
  Tensor column_sums_;  // Of d_logits, over each block of tokens.
};

}  // namespace

void pack_token_table(Context& context, const PackWeight& op) {
  const int64_t width = op.weight.columns;
  const Tensor mean = context.take(1, width);
  context.parallel(1,
                   [&](int64_t /*task*/, int /*thread*/) { find_table_centre(op.weight, op.vocab, mean); });
  const PackedWeight packed(context, op.packed, width, op.vocab);
  pack_right(context,
             {.right = {op.weight, Lines::rows, mean.as<float>()},
              .columns = op.vocab,
              .depth = width,
              .rounding = rounding_of_logits(op.allows_int8)},
             packed.forward);
  pack_right(context,
             {.right = {op.weight, Lines::columns, mean.as<float>()},
              .columns = width,
              .depth = op.vocab,
              .rounding = Rounding::coarse},
             packed.backward);
}

void run(Context& context, const Logits& op) {
  multiply_by_weights(context, {.left = {op.hidden, Lines::rows},
                                .right = {op.token_table, Lines::rows},
                                .rows = op.hidden.rows,
                                .columns = op.vocab,
                                .depth = op.hidden.columns,
                                .out = op.out});
}

void run(Context& context, const HeadLoss& op) { ChunkedHead(context, op).run(); }

}  // namespace gptsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
