#include <cmath>

#include "support/matrix.h"
#include "support/reference_operations.h"

namespace gptsmith::test {
namespace {

void turn_pairs(double* head, const Matrix& table, int64_t row, double direction) {
  const int64_t half = table.columns / 2;
  for (int64_t j = 0; j < half; ++j) {
    const double a = head[j];
    const double b = head[half + j];
    head[j] = a * table(row, j) - direction * b * table(row, half + j);
    head[half + j] = b * table(row, j) + direction * a * table(row, half + j);
  }
}

double rms_of(const double* head, int64_t size, double epsilon) {
  double squares = 0;
  for (int64_t c = 0; c < size; ++c) squares += head[c] * head[c];
  return std::sqrt(squares / static_cast<double>(size) + epsilon);
}

}  // namespace

void compute(const RotaryTable& op) {
  Matrix table(op.out.rows, op.out.columns);
  for (int64_t i = 0; i < table.rows; ++i) {
    for (int64_t j = 0; j < op.frequencies.columns; ++j) {
      const double angle = static_cast<float>(op.positions.as<int32_t>()[i]) * op.frequencies.as<float>()[j];
      table(i, j) = op.scale * std::cos(angle);
      table(i, op.frequencies.columns + j) = op.scale * std::sin(angle);
    }
  }
  store_matrix(table, op.out);
}

void compute(const Rotate& op) {
  Matrix x = load_matrix(op.qkv);
  const Matrix table = load_matrix(op.table);
  const int64_t size = table.columns;
  for (int64_t index = 0; index < op.heads + op.kv_heads; ++index) {
    const Matrix gain = load_matrix(index < op.heads ? op.query_gain : op.key_gain);
    for (int64_t row = 0; row < x.rows; ++row) {
      double* head = &x(row, index * size);
      const double rms = rms_of(head, size, op.epsilon);
      for (int64_t c = 0; c < gain.count(); ++c) head[c] *= gain[c] / rms;
      turn_pairs(head, table, row, 1);
    }
  }
  store_matrix(x, op.out);
}

void compute(const RotateBackward& op) {
  Matrix gradients = load_matrix(op.d_qkv);
  Matrix x = load_matrix(op.qkv);
  const Matrix table = load_matrix(op.table);
  const int64_t size = table.columns;
  for (const bool is_query : {true, false}) {
    const Tensor target = is_query ? op.d_query_gain : op.d_key_gain;
    const Matrix gain = load_matrix(is_query ? op.query_gain : op.key_gain);
    Matrix d_gain = target && op.write == Write::accumulate ? load_matrix(target) : Matrix(1, size);
    const int64_t heads = is_query ? op.heads : op.kv_heads;
    for (int64_t i = 0; i < gradients.rows * heads; ++i) {
      const int64_t column = ((is_query ? 0 : op.heads) + i % heads) * size;
      double* d = &gradients(i / heads, column);
      turn_pairs(d, table, i / heads, -1);
      if (!op.query_gain) continue;
      const double* head = &x(i / heads, column);
      const double rms = rms_of(head, size, op.epsilon);
      double mean = 0;
      for (int64_t c = 0; c < size; ++c) {
        d_gain[c] += d[c] * head[c] / rms;
        mean += d[c] * gain[c] * head[c] / rms / static_cast<double>(size);
      }
      for (int64_t c = 0; c < size; ++c) d[c] = (d[c] * gain[c] - head[c] / rms * mean) / rms;
    }
    if (target) store_matrix(d_gain, target);
  }
  store_matrix(gradients, op.d_qkv);
}

}  // namespace gptsmith::test
