#include "io/gguf.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/dtype.h"

namespace gptsmith {
namespace {

constexpr int64_t kGgufAlignment = 32;

template <typename T>
void append_gguf_number(std::string& bytes, T value) {
  static_assert(std::endian::native == std::endian::little);
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void append_gguf_string(std::string& bytes, std::string_view text) {
  append_gguf_number<uint64_t>(bytes, text.size());
  bytes += text;
}

void pad_gguf(std::string& bytes) { bytes.resize(round_up(std::ssize(bytes), kGgufAlignment)); }

int64_t gguf_count(const GgufTensor& tensor) {
  return std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
}

int64_t gguf_bytes(const GgufTensor& tensor) {
  const int64_t count = gguf_count(tensor);
  if (tensor.type == GgufType::q8_0) return count + count / kGgufQuantizedBlock * size_of(DType::f16);
  return count * (tensor.type == GgufType::f32 ? 4 : 2);
}

// The block's largest magnitude becomes 127.
void append_q8_0_block(std::string& bytes, std::span<const float> block) {
  float largest = 0;
  for (const float value : block) largest = std::max(largest, std::abs(value));
  const float scale = largest / 127;
  const float inverse = std::isnormal(scale) ? 1 / scale : 0;
  append_gguf_number(bytes, to_f16(scale));
  for (const float value : block) bytes += static_cast<char>(std::lround(value * inverse));
}

std::string gguf_data(const GgufTensor& tensor) {
  std::vector<float> values(gguf_count(tensor));
  tensor.fill(values);
  std::string bytes;
  if (tensor.type == GgufType::q8_0) {
    for (size_t first = 0; first < values.size(); first += kGgufQuantizedBlock) {
      append_q8_0_block(bytes, std::span(values).subspan(first, kGgufQuantizedBlock));
    }
  } else {
    const DType narrow = tensor.type == GgufType::f16 ? DType::f16 : DType::bf16;
    bytes.resize(gguf_bytes(tensor));
    convert(DType::f32, values.data(), tensor.type == GgufType::f32 ? DType::f32 : narrow, bytes.data(),
            std::ssize(values));
  }
  pad_gguf(bytes);
  return bytes;
}

}  // namespace

void GgufWriter::begin_pair(std::string_view key, ValueType type) {
  ++pair_count_;
  append_gguf_string(pairs_, key);
  append_gguf_number(pairs_, static_cast<uint32_t>(type));
}

void GgufWriter::begin_array(std::string_view key, ValueType type, size_t count) {
  begin_pair(key, ValueType::array);
  append_gguf_number(pairs_, static_cast<uint32_t>(type));
  append_gguf_number<uint64_t>(pairs_, count);
}

void GgufWriter::add_text(std::string_view key, std::string_view value) {
  begin_pair(key, ValueType::string);
  append_gguf_string(pairs_, value);
}

void GgufWriter::add_count(std::string_view key, int64_t value) {
  begin_pair(key, ValueType::uint32);
  append_gguf_number(pairs_, static_cast<uint32_t>(value));
}

void GgufWriter::add_number(std::string_view key, float value) {
  begin_pair(key, ValueType::float32);
  append_gguf_number(pairs_, value);
}

void GgufWriter::add_flag(std::string_view key, bool value) {
  begin_pair(key, ValueType::boolean);
  append_gguf_number(pairs_, static_cast<uint8_t>(value));
}

void GgufWriter::add_texts(std::string_view key, std::span<const std::string> values) {
  begin_array(key, ValueType::string, values.size());
  for (const std::string& value : values) append_gguf_string(pairs_, value);
}

void GgufWriter::add_integers(std::string_view key, std::span<const int32_t> values) {
  begin_array(key, ValueType::int32, values.size());
  for (const int32_t value : values) append_gguf_number(pairs_, value);
}

std::string GgufWriter::header() const {
  std::string bytes = "GGUF";
  append_gguf_number<uint32_t>(bytes, 3);
  append_gguf_number<uint64_t>(bytes, tensors_.size());
  append_gguf_number(bytes, pair_count_);
  bytes += pairs_;
  int64_t offset = 0;
  for (const GgufTensor& tensor : tensors_) {
    append_gguf_string(bytes, tensor.name);
    append_gguf_number(bytes, static_cast<uint32_t>(tensor.shape.size()));
    for (const int64_t length : tensor.shape) append_gguf_number(bytes, length);
    append_gguf_number(bytes, static_cast<uint32_t>(tensor.type));
    append_gguf_number(bytes, offset);
    offset += round_up(gguf_bytes(tensor), kGgufAlignment);
  }
  pad_gguf(bytes);
  return bytes;
}

void GgufWriter::write(File& file) const {
  file.write(header());
  for (const GgufTensor& tensor : tensors_) file.write(gguf_data(tensor));
}

}  // namespace gptsmith
