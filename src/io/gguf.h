// Writing GGUF version 3, the format of llama.cpp: keys and values, a table of tensors, then their data.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace gptsmith {

// The values are the format's own.
enum class GgufType : uint8_t { f32 = 0, f16 = 1, q8_0 = 8, bf16 = 30 };

// Q8_0 stores this many values of a row as one f16 scale and a signed byte each.
constexpr int64_t kGgufQuantizedBlock = 32;

struct GgufTensor {
  std::string name;
  std::vector<int64_t> shape;  // Fastest-varying first. For q8_0 that is a multiple of kGgufQuantizedBlock.
  GgufType type = GgufType::f32;
  std::function<void(std::span<float>)> fill;  // Called once, when the tensor's turn comes.
};

class GgufWriter {
 public:
  void add_text(std::string_view key, std::string_view value);
  void add_count(std::string_view key, int64_t value);  // As uint32.
  void add_number(std::string_view key, float value);
  void add_flag(std::string_view key, bool value);
  void add_texts(std::string_view key, std::span<const std::string> values);
  void add_integers(std::string_view key, std::span<const int32_t> values);
  void add_tensor(GgufTensor tensor) { tensors_.push_back(std::move(tensor)); }

  // Holds one tensor in memory at a time.
  void write(File& file) const;

 private:
  enum class ValueType : uint8_t { uint32 = 4, int32 = 5, float32 = 6, boolean = 7, string = 8, array = 9 };

  void begin_pair(std::string_view key, ValueType type);
  void begin_array(std::string_view key, ValueType type, size_t count);
  std::string header() const;

  uint64_t pair_count_ = 0;
  std::string pairs_;
  std::vector<GgufTensor> tensors_;
};

}  // namespace gptsmith
