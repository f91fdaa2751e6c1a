#include "support/reference_operations.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"
#include "support/matrix.h"

namespace gptsmith::test {
namespace {

Matrix operator+(Matrix left, const Matrix& right) {
  for (int64_t i = 0; i < left.count(); ++i) left[i] += right[i];
  return left;
}

void store_gradient(const Matrix& gradient, const Tensor& tensor, Write write) {
  store_matrix(write == Write::accumulate ? gradient + load_matrix(tensor) : gradient, tensor);
}

int64_t index_at(const ConstTensor& indices, int64_t i, int64_t bound) {
  const int32_t index = indices.as<int32_t>()[i];
  if (index < 0 || index >= bound) throw Error("index {} is outside [0, {})", index, bound);
  return index;
}

Matrix rows_at(const ConstTensor& table, const ConstTensor& indices) {
  Matrix rows(0, table.columns);
  for (; rows.rows < indices.count(); ++rows.rows) {
    const Matrix row = load_matrix(table.slice_rows(index_at(indices, rows.rows, table.rows), 1));
    rows.values.insert(rows.values.end(), row.values.begin(), row.values.end());
  }
  return rows;
}

void add_rows_at(const Tensor& table, const ConstTensor& indices, const Matrix& rows) {
  Matrix sums = load_matrix(table);
  for (int64_t i = 0; i < rows.rows; ++i) {
    for (int64_t c = 0; c < rows.columns; ++c) sums(index_at(indices, i, table.rows), c) += rows(i, c);
  }
  store_matrix(sums, table);
}

// From [in, out] to that layout, or back.
Matrix in_layout(const Matrix& matrix, WeightLayout layout) {
  return layout == WeightLayout::in_out ? matrix : transposed(matrix);
}

Matrix column_sums(const Matrix& matrix) { return product(Matrix(1, matrix.rows, 1), matrix); }

// Brings row i to mean 0 and variance 1, and returns what it was divided by.
double standardize_row(Matrix& x, int64_t i, double epsilon, NormKind kind) {
  const auto width = static_cast<double>(x.columns);
  double mean = 0;
  double variance = 0;
  for (int64_t c = 0; c < x.columns && kind == NormKind::layer; ++c) mean += x(i, c) / width;
  for (int64_t c = 0; c < x.columns; ++c) variance += (x(i, c) - mean) * (x(i, c) - mean) / width;
  const double deviation = std::sqrt(variance + epsilon);
  for (int64_t c = 0; c < x.columns; ++c) x(i, c) = (x(i, c) - mean) / deviation;
  return deviation;
}

constexpr double kGeluScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

double gelu_tanh(double x) { return std::tanh(kGeluScale * (x + kGeluCubic * x * x * x)); }

double gelu_slope(double x) {
  const double t = gelu_tanh(x);
  return (1 + t) / 2 + x / 2 * (1 - t * t) * kGeluScale * (1 + 3 * kGeluCubic * x * x);
}

Matrix all_logits(const ConstTensor& hidden, const ConstTensor& token_table, int64_t vocab) {
  return product(load_matrix(hidden), transposed(load_matrix(token_table.slice_rows(0, vocab))));
}

Matrix log_softmax(Matrix logits) {
  for (int64_t i = 0; i < logits.rows; ++i) {
    const std::span row(&logits(i, 0), static_cast<size_t>(logits.columns));
    const double highest = std::ranges::max(row);
    double sum = 0;
    for (const double logit : row) sum += std::exp(logit - highest);
    for (double& logit : row) logit -= highest + std::log(sum);
  }
  return logits;
}

void store_moment(const Matrix& moment, const Tensor& tensor, const AdamW& op, int64_t draw) {
  store_matrix(moment, tensor);
  if (tensor.dtype != DType::bf16) return;
  for (int64_t e = 0; e < moment.count(); ++e) {
    const uint16_t noise = op.rounding.bits16(2 * (op.first_index + e) + draw);
    tensor.as<uint16_t>()[e] = to_bf16(static_cast<float>(moment[e]), noise);
  }
}

}  // namespace

void compute(const Embed& op) {
  const Matrix tokens = rows_at(op.token_table, op.tokens);
  store_matrix(op.position_table ? tokens + rows_at(op.position_table, op.positions) : tokens, op.out);
}

void compute(const EmbedBackward& op) {
  add_rows_at(op.d_token_table, op.tokens, load_matrix(op.d_out));
  if (op.d_position_table) add_rows_at(op.d_position_table, op.positions, load_matrix(op.d_out));
}

void compute(const LayerNorm& op) {
  Matrix x = load_matrix(op.input);
  const Matrix gain = load_matrix(op.gain);
  const Matrix bias = load_matrix(op.bias);
  for (int64_t i = 0; i < x.rows; ++i) {
    standardize_row(x, i, op.epsilon, op.kind);
    for (int64_t c = 0; c < x.columns; ++c) x(i, c) = x(i, c) * gain[c] + (op.bias ? bias[c] : 0);
  }
  store_matrix(x, op.out);
}

// With x standardised and g = d_out gain: d_input = (g - mean(g) - x mean(g x)) / deviation.
void compute(const LayerNormBackward& op) {
  Matrix x = load_matrix(op.input);
  const Matrix gain = load_matrix(op.gain);
  const Matrix d_out = load_matrix(op.d_out);
  const auto width = static_cast<double>(x.columns);
  Matrix d_input(x.rows, x.columns);
  Matrix d_gain(1, x.columns);
  for (int64_t i = 0; i < x.rows; ++i) {
    const double deviation = standardize_row(x, i, op.epsilon, op.kind);
    double mean_g = 0;
    double mean_gx = 0;
    for (int64_t c = 0; c < x.columns; ++c) {
      if (op.kind == NormKind::layer) mean_g += d_out(i, c) * gain[c] / width;
      mean_gx += d_out(i, c) * gain[c] * x(i, c) / width;
      d_gain[c] += d_out(i, c) * x(i, c);
    }
    for (int64_t c = 0; c < x.columns; ++c) {
      d_input(i, c) = (d_out(i, c) * gain[c] - mean_g - x(i, c) * mean_gx) / deviation;
    }
  }
  store_gradient(d_input, op.d_input, op.write_input);
  if (op.d_gain) store_gradient(d_gain, op.d_gain, op.write);
  if (op.d_bias) store_gradient(column_sums(d_out), op.d_bias, op.write);
}

void compute(const Linear& op) {
  Matrix out = product(load_matrix(op.input), in_layout(load_matrix(op.weight), op.layout));
  if (op.bias) out = out + product(Matrix(op.input.rows, 1, 1), load_matrix(op.bias));
  store_matrix(op.residual ? out + load_matrix(op.residual) : out, op.out);
  if (op.activated) compute(Gelu{.input = op.out, .out = op.activated});
}

void compute(const LinearBackward& op) {
  const Matrix d_out = load_matrix(op.d_out);
  if (op.d_weight)
    store_gradient(in_layout(product(transposed(load_matrix(op.input)), d_out), op.layout), op.d_weight,
                   op.write);
  if (op.d_bias) store_gradient(column_sums(d_out), op.d_bias, op.write);
  Matrix d_input = product(d_out, transposed(in_layout(load_matrix(op.weight), op.layout)));
  const Matrix gelu_input = load_matrix(op.gelu_input);
  for (int64_t e = 0; e < gelu_input.count(); ++e) d_input[e] *= gelu_slope(gelu_input[e]);
  if (op.d_input) store_matrix(d_input, op.d_input);
}

void compute(const Gelu& op) {
  Matrix matrix = load_matrix(op.input);
  for (double& x : matrix.values) x = x / 2 * (1 + gelu_tanh(x));
  store_matrix(matrix, op.out);
}

void compute(const GeluBackward& op) {
  const Matrix input = load_matrix(op.input);
  Matrix gradient = load_matrix(op.gradient);
  for (int64_t e = 0; e < input.count(); ++e) gradient[e] *= gelu_slope(input[e]);
  store_matrix(gradient, op.gradient);
}

void compute(const LowRankProduct& op) {
  const auto factor = [](const ConstTensor& view, bool is_transposed) {
    Matrix matrix(0, view.columns);
    for (; matrix.rows < view.rows; ++matrix.rows)
      std::ranges::copy(load_matrix(view.slice_rows(matrix.rows, 1)).values,
                        std::back_inserter(matrix.values));
    return is_transposed ? transposed(matrix) : matrix;
  };
  const Matrix out = product(factor(op.left, op.transpose_left), factor(op.right, op.transpose_right));
  for (int64_t i = 0; i < out.rows; ++i) {
    Matrix row(1, out.columns);
    for (int64_t c = 0; c < out.columns; ++c) row[c] = op.scale * out(i, c);
    store_gradient(row, op.out.slice_rows(i, 1), op.write);
  }
}

void compute(const SwiGlu& op) {
  const Matrix x = load_matrix(op.input);
  Matrix out(x.rows, op.out.columns);
  for (int64_t i = 0; i < out.rows; ++i) {
    for (int64_t c = 0; c < out.columns; ++c)
      out(i, c) = x(i, c) / (1 + std::exp(-x(i, c))) * x(i, out.columns + c);
  }
  store_matrix(out, op.out);
}

void compute(const SwiGluBackward& op) {
  const Matrix x = load_matrix(op.input);
  const Matrix d_out = load_matrix(op.d_out);
  Matrix d_x(x.rows, x.columns);
  for (int64_t i = 0; i < x.rows; ++i) {
    for (int64_t c = 0; c < d_out.columns; ++c) {
      const double s = 1 / (1 + std::exp(-x(i, c)));
      d_x(i, c) = d_out(i, c) * x(i, d_out.columns + c) * (s + x(i, c) * s * (1 - s));
      d_x(i, d_out.columns + c) = d_out(i, c) * x(i, c) * s;
    }
  }
  store_matrix(d_x, op.d_input);
}

void compute(const Dropout& op) {
  Matrix x = load_matrix(op.input);
  for (int64_t e = 0; e < x.count(); ++e) {
    x[e] = op.stream.bits16(op.first_index + e) < op.threshold() ? 0 : x[e] / (1.0 - op.rate);
  }
  store_matrix(op.residual ? x + load_matrix(op.residual) : x, op.out);
}

void compute(const Logits& op) {
  const Matrix logits = all_logits(op.hidden, op.token_table, op.vocab);
  Matrix padded(op.out.rows, op.out.columns, std::nan(""));
  for (int64_t i = 0; i < logits.rows; ++i) {
    for (int64_t w = 0; w < op.vocab; ++w) padded(i, w) = logits(i, w);
  }
  store_matrix(padded, op.out);
}

// With q the softmax, and p a teacher's or one at the target: loss = sum(p (log p - log q)), d_logits = q -
// p.
void compute(const HeadLoss& op) {
  if (op.sample.log_weights) return compute_sampled(op);
  const Matrix logits = all_logits(op.hidden, op.token_table, op.vocab);
  const Matrix log_q = log_softmax(logits);
  const Matrix log_p =
      op.teacher_hidden ? log_softmax(all_logits(op.teacher_hidden, op.teacher_table, op.vocab)) : Matrix();
  const Matrix weights = op.weights ? load_matrix(op.weights) : Matrix(logits.rows, 1, 1);
  Matrix losses(logits.rows, 1);
  Matrix predictions(logits.rows, 1);
  Matrix d_logits(logits.rows, op.token_table.rows);
  for (int64_t i = 0; i < logits.rows; ++i) {
    const auto row = logits.values.begin() + i * op.vocab;
    predictions[i] = static_cast<double>(std::max_element(row, row + op.vocab) - row);
    if (op.targets.as<int32_t>()[i] == kIgnoredTarget) continue;
    const int64_t target = index_at(op.targets, i, op.vocab);
    for (int64_t w = 0; w < op.vocab; ++w) {
      const double p = op.teacher_hidden ? std::exp(log_p(i, w)) : w == target ? 1 : 0;
      if (p > 0) losses[i] += p * (std::log(p) - log_q(i, w));
      d_logits(i, w) = op.scale * weights[i] * (std::exp(log_q(i, w)) - p);
    }
  }
  store_matrix(losses, op.losses);
  if (op.predictions) store_matrix(predictions, op.predictions);
  if (!op.d_hidden) return;
  if (op.d_token_table)
    store_gradient(product(transposed(d_logits), load_matrix(op.hidden)), op.d_token_table, op.write);
  store_matrix(product(d_logits, load_matrix(op.token_table)), op.d_hidden);
}

void compute(const GatherRows& op) { store_matrix(rows_at(op.input, op.indices), op.out); }

void compute(const Summarize& op) {
  const Matrix values = load_matrix(op.values);
  Matrix sum_squares(values.rows, 1);
  for (int64_t i = 0; i < values.rows; ++i) {
    uint32_t checksum = 0;
    for (int64_t c = 0; c < values.columns; ++c) {
      sum_squares[i] += values(i, c) * values(i, c);
      checksum += op.values.as<uint32_t>()[i * values.columns + c];
    }
    op.checksums.as<uint32_t>()[i] = checksum;
  }
  store_matrix(sum_squares, op.sum_squares);
}

void compute(const AdamW& op) {
  Matrix w = load_matrix(op.weights);
  Matrix m = load_matrix(op.first_moment);
  Matrix v = load_matrix(op.second_moment);
  const Matrix gradients = load_matrix(op.gradients);
  const double rate = op.rate;
  for (int64_t e = 0; e < w.count(); ++e) {
    const auto granule = std::span(gradients.values).subspan(e - e % kUpdateGranule, kUpdateGranule);
    if (op.is_lazy && std::ranges::count(granule, 0.0) == kUpdateGranule) continue;
    const double g = op.gradient_scale * gradients[e];
    m[e] = op.beta1 * m[e] + (1.0 - op.beta1) * g;
    v[e] = op.beta2 * v[e] + (1.0 - op.beta2) * g * g;
    const double direction = (m[e] / op.correction1) / (std::sqrt(v[e] / op.correction2) + op.epsilon);
    w[e] = w[e] * (1 - rate * op.decay) - rate * direction;
  }
  store_matrix(w, op.weights);
  store_moment(m, op.first_moment, op, 0);
  store_moment(v, op.second_moment, op, 1);
  if (op.low_precision_copy) store_matrix(w, op.low_precision_copy);
}

void compute(const Multiply& op) {
  const Matrix left = load_matrix(op.left);
  const Matrix right = load_matrix(op.right);
  Matrix out =
      product(op.transpose_left ? transposed(left) : left, op.transpose_right ? transposed(right) : right);
  const Matrix addend = op.addend ? load_matrix(op.addend) : Matrix(out.rows, out.columns);
  for (int64_t e = 0; e < out.count(); ++e) out[e] = op.scale * out[e] + op.addend_scale * addend[e];
  store_matrix(out, op.out);
}

void compute(const Normalize& op) {
  Matrix x = load_matrix(op.input);
  double squares = 0;
  for (const double value : x.values) squares += value * value;
  for (double& value : x.values) value /= std::sqrt(squares) + kNormalizeEpsilon;
  store_matrix(x, op.out);
}

void compute(const Blend& op) {
  for (int64_t e = 0; e < op.target.count(); ++e) {
    op.target.as<float>()[e] = op.keep * op.target.as<float>()[e] + op.weight * op.source.as<float>()[e];
  }
}

void compute(const Copy& op) {
  if (op.source.dtype == op.target.dtype) {
    std::copy_n(op.source.data, op.source.bytes(), op.target.data);
  } else {
    store_matrix(load_matrix(op.source), op.target);
  }
}

void compute(const Zero& op) { std::fill_n(op.target.data, op.target.bytes(), std::byte{0}); }

}  // namespace gptsmith::test
