// Everything that a back end computes. Each struct is one fused kernel's arguments, and its comment is the
// contract that every back end meets.
//
// Shapes: N tokens, C channels, H query heads and K key-value heads of D channels, a vocabulary of V. Types,
// unless a field names its own: activations and their gradients have Traits::activations; weight matrices and
// embedding tables have Traits::matrices; biases, gains and all parameter gradients are f32. d_x is the
// gradient of the loss by x, and has its shape.
//
// A back end with Traits::host_memory also reads frozen weights as they are kept: a linear layer's in f32,
// bf16, f16 or q8, and a token table in bf16. A gradient that is absent is not computed.
//
// A ConstTensor is an input and a Tensor an output. All are dense, and an absent optional one is {}.
// Backend::run() refuses any other shape, type or stride (ops/validation.h). Outputs hold rubbish on entry,
// and overlap no input unless the comment allows it. A result depends on the arguments alone: not on threads,
// timing or addresses.
#pragma once

#include <span>
#include <variant>

#include "core/random.h"
#include "core/tensor.h"

namespace gptsmith {

// What to do with the value that a gradient tensor already holds.
enum class Write : uint8_t { overwrite, accumulate };

// out[i] = token_table[tokens[i]] (+ position_table[positions[i]])
struct Embed {
  ConstTensor tokens;          // [N, 1] i32
  ConstTensor positions;       // [N, 1] i32
  ConstTensor token_table;     // [V or more, C]
  ConstTensor position_table;  // [context, C], optional
  Tensor out;                  // [N, C]
};

// Adds row i of d_out to its token's row and its position's row.
struct EmbedBackward {
  ConstTensor tokens;
  ConstTensor positions;
  ConstTensor d_out;  // It may be f32.
  Tensor d_token_table;
  Tensor d_position_table;  // Optional.
};

enum class NormKind : uint8_t { layer, rms };

// out = (input - mean) / sqrt(variance + epsilon) * gain + bias, row by row.
// RMSNorm has no bias, and takes the mean to be 0.
struct LayerNorm {
  ConstTensor input;  // [N, C]
  ConstTensor gain;   // [1, C]
  ConstTensor bias;   // [1, C]
  float epsilon = 1e-5F;
  Tensor out;  // [N, C]
  NormKind kind = NormKind::layer;
};

// Takes each row's mean and variance from `input` again: the row is being read anyway.
struct LayerNormBackward {
  ConstTensor input;
  ConstTensor gain;
  float epsilon = 1e-5F;
  ConstTensor d_out;
  Tensor d_input;
  Write write_input = Write::accumulate;  // Accumulating joins a branch's gradient to the residual's.
  Tensor d_gain;                          // Optional, together with d_bias.
  Tensor d_bias;
  Write write = Write::overwrite;  // For d_gain and d_bias.
  NormKind kind = NormKind::layer;
};

// How a linear layer's matrix lies. GPT-2's files have it [in, out], and most others [out, in].
enum class WeightLayout : uint8_t { in_out, out_in };

constexpr int64_t inputs_of(const ConstTensor& weight, WeightLayout layout) {
  return layout == WeightLayout::in_out ? weight.rows : weight.columns;
}
constexpr int64_t outputs_of(const ConstTensor& weight, WeightLayout layout) {
  return layout == WeightLayout::in_out ? weight.columns : weight.rows;
}

// Rounds and lays out a weight matrix as the back end's products read it, forward and backward. An operation
// that is given the result in its field `packed` is spared that work, and gives the same bits. Only a back
// end with Traits::packed_floats has this.
struct PackWeight {
  ConstTensor weight;                          // Linear's, or HeadLoss's token_table.
  int64_t vocab = 0;                           // Of a token table. Otherwise 0.
  bool allows_int8 = false;                    // As in the forward operation.
  Tensor packed;                               // [1, Traits::packed_floats(*this)] f32
  WeightLayout layout = WeightLayout::in_out;  // Of a linear layer.
};

// out = input weight (+ bias) (+ residual), and activated = gelu(out). At most one of the two extras is
// present.
struct Linear {
  ConstTensor input;     // [N, in]
  ConstTensor weight;    // [in, out], or its transpose
  ConstTensor bias;      // [1, out], optional
  ConstTensor residual;  // [N, out], optional
  Tensor out;            // [N, out]
  Tensor activated;      // [N, out], optional. It has the very bits that Gelu gives for `out`.
  // Precision::int8 rounds backward products to 8 bits, and forward ones only where this says so.
  bool allows_int8 = false;
  ConstTensor packed;  // Optional, from PackWeight.
  WeightLayout layout = WeightLayout::in_out;
  // The rows are some of a batch's. With Traits::host_memory each then gets the bits that it would among
  // many, however few they are.
  bool is_part = false;
};

// d_weight = input' d_out; d_bias = the column sums of d_out; d_input = d_out weight'.
struct LinearBackward {
  ConstTensor input;
  ConstTensor weight;
  ConstTensor d_out;
  ConstTensor gelu_input;  // [N, in], optional: input was its GELU, so d_input is multiplied by the slope.
  Tensor d_input;          // Optional. Overwritten. It may be the same memory as `input`.
  Tensor d_weight;         // Optional.
  Tensor d_bias;           // Optional.
  Write write = Write::overwrite;  // For d_weight and d_bias.
  ConstTensor packed;              // Optional, from PackWeight.
  WeightLayout layout = WeightLayout::in_out;
};

// out = x/2 (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3)))
struct Gelu {
  ConstTensor input;
  Tensor out;
};

// gradient *= the slope of GELU at input
struct GeluBackward {
  ConstTensor input;
  Tensor gradient;
};

// out = silu(gate) up, where silu(x) = x / (1 + exp(-x))
struct SwiGlu {
  ConstTensor input;  // [N, 2F]: a row holds the gate, then up
  Tensor out;         // [N, F]
};

struct SwiGluBackward {
  ConstTensor input;
  ConstTensor d_out;
  Tensor d_input;  // Overwritten. It may be the same memory as `input`.
};

// out = (residual +) input / (1 - rate), with element e of input zeroed where
// stream.bits16(first_index + e) < threshold(). It is its own backward. `out` may be `input`.
struct Dropout {
  ConstTensor input;
  ConstTensor residual;  // Optional.
  float rate = 0;
  RandomStream stream;
  int64_t first_index = 0;
  Tensor out;

  constexpr uint32_t threshold() const { return static_cast<uint32_t>(rate * 65536.0F); }
};

// Rows [begin, begin + length) of a batch. Each attends to itself, to those before it in the sequence, and to
// the whole prefix: other rows of the batch, which lets several continuations share one context.
struct Sequence {
  int32_t begin = 0;
  int32_t length = 0;
  int32_t prefix_begin = 0;
  int32_t prefix_length = 0;
};

// The sequences of a batch, in order. Together they cover every row once.
struct Sequences {
  std::span<const Sequence> on_host;
  ConstTensor on_device;  // [count, 4] i32, the same values. Optional with Traits::host_memory.
};

// The angles of rotary positions. With a = positions[i] frequencies[j], rounded to f32:
//   out[i][j] = scale cos(a)        out[i][D/2 + j] = scale sin(a)
struct RotaryTable {
  ConstTensor positions;    // [N, 1] i32
  ConstTensor frequencies;  // [1, D/2] f32
  float scale = 1;
  Tensor out;  // [N, D] f32
};

// Prepares each head of the queries and keys: RMSNorm if there are gains, and then rotary positions, which
// turn channels j and D/2 + j from (a, b) to (a cos - b sin, b cos + a sin). The values pass through.
struct Rotate {
  ConstTensor qkv;    // As in Attention.
  ConstTensor table;  // [N, D] f32, from RotaryTable
  int64_t heads = 0;
  int64_t kv_heads = heads;
  ConstTensor query_gain;  // [1, D]. Optional, together with key_gain.
  ConstTensor key_gain;
  float epsilon = 1e-6F;
  Tensor out;  // It may be `qkv`.
};

struct RotateBackward {
  ConstTensor qkv;  // Rotate's input. It is needed only with gains.
  ConstTensor table;
  int64_t heads = 0;
  int64_t kv_heads = heads;
  ConstTensor query_gain;
  ConstTensor key_gain;
  float epsilon = 1e-6F;
  Tensor d_qkv;         // Comes as the gradient of Rotate's output, and leaves as that of its input.
  Tensor d_query_gain;  // Optional, together with d_key_gain.
  Tensor d_key_gain;
  Write write = Write::overwrite;  // For the gains' gradients.
};

// out = softmax(q k' / sqrt(D), causally masked) v, for each head of each sequence. Query head h reads the
// keys and values of head h / (H / K), rounded down.
struct Attention {
  ConstTensor qkv;  // [N, (H + 2K) D]: a row holds every head's query, then the keys, then the values
  Sequences sequences;
  int64_t heads = 0;
  Tensor out;          // [N, H D]
  Tensor log_sum_exp;  // [N, H] f32, in an order and base that only the back end knows
  int64_t kv_heads = heads;
};

// No sequence has a prefix here.
struct AttentionBackward {
  ConstTensor qkv;
  Sequences sequences;
  int64_t heads = 0;
  ConstTensor out;
  ConstTensor log_sum_exp;
  ConstTensor d_out;
  Tensor d_qkv;  // Overwritten.
  int64_t kv_heads = heads;
};

// Attention for decoding. Each of the sequences has `past` tokens in the cache and N / sequences new ones in
// consecutive rows of qkv. Their keys and values are stored at positions `past` onward and attended to.
struct CachedAttention {
  ConstTensor qkv;
  int64_t sequences = 1;
  int64_t past = 0;
  int64_t heads = 0;
  Tensor cache;  // [sequences * capacity, 2K D]. Only the back end knows the order within a sequence's rows.
                 // The capacity is a multiple of kCacheGranule, and unused positions hold rubbish.
  Tensor out;
  int64_t kv_heads = heads;
};
constexpr int64_t kCacheGranule = 64;

// out[i][v] = hidden[i] . token_table[v], for v below vocab. Columns from vocab on are left undefined.
struct Logits {
  ConstTensor hidden;       // [N, C]
  ConstTensor token_table;  // [V or more, C]
  int64_t vocab = 0;
  Tensor out;  // [N, padded_vocab(V)] f32
};

constexpr int64_t padded_vocab(int64_t vocab) { return round_up(vocab, 64); }
constexpr int32_t kIgnoredTarget = -1;

// A softmax whose rivals to each target are a sample of the vocabulary, each of which stands for several
// tokens. With z the logits of the sample, and t the target's column in it:
//   loss = log(exp(target_logit) + the sum over v other than t of exp(z[v] + log_weights[v])) - target_logit
// HeadLoss's token_table then has the sample's rows, and a target that is not among them is given as vocab.
// Its d_hidden and d_token_table are what comes by way of z.
struct SampledSoftmax {
  ConstTensor log_weights;    // [1, vocab] f32
  ConstTensor target_logits;  // [N, 1] f32
  Tensor d_target_logits;     // [N, 1] f32, together with d_hidden
};

// The head and its cross-entropy, logits.rows tokens at a time, so that all the logits never exist.
// Rows of token_table from vocab on are zero and take no part; their gradient is zero.
// With d_hidden present, it also gives the gradients of scale * sum(losses), and the table is fully padded.
// With a teacher, a scored token's loss is KL(teacher || model), whatever its target.
struct HeadLoss {
  ConstTensor hidden;       // [N, C]
  ConstTensor token_table;  // [V or padded_vocab(V), C]
  int64_t vocab = 0;
  ConstTensor targets;  // [N, 1] i32. kIgnoredTarget gives a loss and gradient of zero.
  Tensor logits;        // [chunk, padded_vocab(V)] scratch. The chunk is N or a multiple of kHeadGranule.
  Tensor losses;        // [N, 1] f32
  Tensor predictions;   // [N, 1] i32, optional: the first token with the highest logit
  float scale = 0;
  Tensor d_hidden;       // Optional. Overwritten.
  Tensor d_token_table;  // Optional. It needs d_hidden.
  Write write = Write::overwrite;
  bool allows_int8 = false;    // For the logits, as in Linear. It needs d_hidden.
  ConstTensor packed;          // Optional, from PackWeight. It needs d_hidden too.
  ConstTensor weights;         // [N, 1] f32, optional: each token's gradient is multiplied by its own.
  ConstTensor teacher_hidden;  // [N, C']. Optional, together with the next two.
  ConstTensor teacher_table;   // [V or more, C']
  Tensor teacher_logits;       // Scratch, like `logits`.
  SampledSoftmax sample;       // Optional. It goes with no teacher, predictions or weights.
};
constexpr int64_t kHeadGranule = 256;

// out[i] = input[indices[i]]
struct GatherRows {
  ConstTensor input;    // [N, C]: activations, a token table or f32
  ConstTensor indices;  // [M, 1] i32
  Tensor out;           // [M, C], of the input's type
};

// out[i] = (residual[i] +) the sum over j, in order, of weights[i][j] rows[indices[i][j]]
struct MixRows {
  ConstTensor rows;      // [M, C]: activations or a token table
  ConstTensor indices;   // [N, k] i32. Without them, k is 1 and row i is taken.
  ConstTensor weights;   // [N, k] f32. Without them, each is 1.
  ConstTensor residual;  // Optional. It may be `out`.
  Tensor out;            // [N, C]

  int64_t terms() const { return indices ? indices.columns : 1; }
};

// out[i][j] = input[i] . rows[indices[i][j]], which is also the gradient of MixRows by its weights.
struct DotRows {
  ConstTensor input;    // [N, C]
  ConstTensor rows;     // [M, C]: activations or a token table
  ConstTensor indices;  // [N, k] i32
  Tensor out;           // [N, k] f32
};

// Chooses the k of E experts with the highest scores, from the highest down, and of equal ones the first. NaN
// counts as the lowest, so a token's choices always differ. With p the softmax of its scores:
//   weights[j] = p[chosen[j]], divided by their sum if it renormalizes
struct Route {
  ConstTensor scores;  // [N, E]
  bool renormalizes = true;
  Tensor chosen;   // [N, k] i32
  Tensor weights;  // [N, k] f32
};

// The gradient by way of the weights, and that of balance_scale * sum(balance), where a token's balance is
// pressure . p
struct RouteBackward {
  ConstTensor scores;
  bool renormalizes = true;
  ConstTensor chosen;
  ConstTensor d_weights;  // f32
  ConstTensor pressure;   // [N, E] f32
  float balance_scale = 0;
  Tensor balance;   // [N, 1] f32. It is added to.
  Tensor d_scores;  // Overwritten.
};

// Each row's sum of squares, and the sum of its bit patterns modulo 2^32, which any one flipped bit changes.
// A row's results do not depend on the other rows, so any split of a buffer by rows gives the same ones.
struct Summarize {
  ConstTensor values;  // [rows, kSummaryBlock] f32
  Tensor sum_squares;  // [rows, 1] f32
  Tensor checksums;    // [rows, 1] i32
};
constexpr int64_t kSummaryBlock = 4096;

// With g = gradient_scale * gradients, element by element:
//   m = beta1 m + (1 - beta1) g        v = beta2 v + (1 - beta2) g^2
//   w = w (1 - rate decay) - rate (m / correction1) / (sqrt(v / correction2) + epsilon)
// bf16 moments are used unrounded, and then stored by to_bf16(value, noise), where the noise for m and v of
// element e is rounding.bits16(2 (first_index + e)) and the draw after it.
// Lengths and first_index are multiples of kUpdateGranule, and an element's result does not depend on how a
// buffer is split.
struct AdamW {
  Tensor weights;             // [1, n] f32
  ConstTensor gradients;      // f32
  Tensor first_moment;        // f32 or bf16
  Tensor second_moment;       // of the same type
  Tensor low_precision_copy;  // Optional: receives the new weights, rounded to its type.
  float gradient_scale = 1;
  float rate = 0;
  float beta1 = 0;
  float beta2 = 0;
  float epsilon = 0;
  float decay = 0;
  float correction1 = 1;  // 1 - beta1^step
  float correction2 = 1;
  RandomStream rounding;
  int64_t first_index = 0;
  // A granule whose gradients are all zero is then left as it is, with its moments.
  bool is_lazy = false;
};
constexpr int64_t kUpdateGranule = 64;

// out = scale * left right (+ addend_scale * addend). Either factor may be transposed first.
struct Multiply {
  ConstTensor left;
  bool transpose_left = false;
  ConstTensor right;
  bool transpose_right = false;
  float scale = 1;
  ConstTensor addend;  // Optional, of out's shape. It may be a factor too.
  float addend_scale = 1;
  Tensor out;

  int64_t depth() const { return transpose_left ? left.rows : left.columns; }
};

// out (+)= scale * left right, where one of the three sizes is a small multiple of an adapter's rank. Either
// factor may be transposed first. All three may be strided. `out` has the activations' type or f32.
struct LowRankProduct {
  ConstTensor left;
  bool transpose_left = false;
  ConstTensor right;  // Activations or weights.
  bool transpose_right = false;
  float scale = 1;  // Only where it overwrites.
  Tensor out;
  Write write = Write::overwrite;

  int64_t depth() const { return transpose_left ? left.rows : left.columns; }
};

// out = input / (the square root of the sum of all its squares + kNormalizeEpsilon)
struct Normalize {
  ConstTensor input;  // f32
  Tensor out;
};
constexpr float kNormalizeEpsilon = 1e-12F;

// target = keep * target + weight * source, all f32, with each product rounded before the sum.
struct Blend {
  ConstTensor source;
  float weight = 1;
  float keep = 1;
  Tensor target;
};

// Copies between tensors of equal count, converting between f32, bf16 and f16 if their types differ.
// A back end with Traits::host_memory converts to and from q8 too.
struct Copy {
  ConstTensor source;
  Tensor target;
};

struct Zero {
  Tensor target;
};

using Operation = std::variant<Embed, EmbedBackward, LayerNorm, LayerNormBackward, Linear, LinearBackward,
                               Gelu, Dropout, Attention, AttentionBackward, CachedAttention, Logits, HeadLoss,
                               GatherRows, Summarize, AdamW, Multiply, Normalize, Blend, Copy, Zero,
                               PackWeight, SwiGlu, SwiGluBackward, RotaryTable, Rotate, RotateBackward,
                               GeluBackward, LowRankProduct, MixRows, DotRows, Route, RouteBackward>;

}  // namespace gptsmith
