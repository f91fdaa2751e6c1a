// Moving values between safetensors files and devices, through buffers that stay small.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>

#include "io/safetensors.h"
#include "model/parameters.h"
#include "ops/backend.h"

namespace gptsmith {

// Values moved at a time. They fit in the level 2 cache.
constexpr int64_t kChunkValues = 1 << 17;

// Calls visit(first, length) for consecutive chunks of [0, count).
template <typename Visit>
void for_each_chunk(int64_t count, const Visit& visit) {
  for (int64_t first = 0; first < count; first += kChunkValues)
    visit(first, std::min(kChunkValues, count - first));
}

// An f32, bf16 or f16 tensor in an open file.
struct FileTensor {
  std::shared_ptr<const File> file;
  StoredTensor stored;
  // Optional: adds an adapter's part to the values from element `first` on, as they are read.
  std::function<void(int64_t first, std::span<float> values)> add_adapter;

  // Throws InputError for any other type.
  DType dtype() const;

  // Both fill the target with the values from element `first` on, converted to its type.
  void read(int64_t first, const Tensor& on_host) const;
  void load(Backend& backend, int64_t first, const Tensor& on_device) const;
  void read_as_stored(int64_t first, const Tensor& on_host) const;  // Without any adapter.
};

// A parameter's values: one tensor, or several end to end.
struct StoredValues {
  std::vector<FileTensor> parts;

  // As FileTensor's.
  DType dtype() const { return parts.front().dtype(); }
  void read(int64_t first, const Tensor& on_host) const;
  void load(Backend& backend, int64_t first, const Tensor& on_device) const;
};

std::vector<FileTensor> open_tensors(const Path& path);

// Appends a tensor's bytes to a file, from wherever they lie.
using TensorOutlet = std::function<void(const Tensor&, SafetensorsWriter&)>;
void write_from_host(const Tensor& tensor, SafetensorsWriter& writer);  // Any thread may use this one.
TensorOutlet outlet_of(Backend& backend);

std::vector<int64_t> stored_shape(const ParameterInfo& parameter);

inline Tensor host_tensor(std::span<float> values) {
  return {std::as_writable_bytes(values).data(), DType::f32, 1, std::ssize(values)};
}

}  // namespace gptsmith
