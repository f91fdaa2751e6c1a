#include "formats/tensor_files.h"

#include <functional>
#include <vector>

#include "core/error.h"

namespace gptsmith {

namespace {

// Calls move(part, its first element, some of target) for the values from `first` on.
template <typename Move>
void for_each_overlap(const StoredValues& values, int64_t first, const Tensor& target, const Move& move) {
  for (const FileTensor& part : values.parts) {
    const int64_t begin = std::max<int64_t>(first, 0);
    const int64_t end = std::min(first + target.count(), part.stored.count());
    if (begin < end) move(part, begin, target.slice(begin - first, end - begin));
    first -= part.stored.count();
  }
}

}  // namespace

void StoredValues::read(int64_t first, const Tensor& on_host) const {
  for_each_overlap(*this, first, on_host, std::mem_fn(&FileTensor::read));
}

void StoredValues::load(Backend& backend, int64_t first, const Tensor& on_device) const {
  for_each_overlap(*this, first, on_device, [&](const FileTensor& part, int64_t begin, const Tensor& target) {
    part.load(backend, begin, target);
  });
}

DType FileTensor::dtype() const {
  const DType type = stored.dtype().value_or(DType::i32);
  if (type != DType::f32 && type != DType::bf16 && type != DType::f16) {
    throw InputError("{}: {} has the type {}. It must be F32, BF16 or F16", file->path().string(),
                     stored.name, stored.type);
  }
  return type;
}

void FileTensor::read(int64_t first, const Tensor& on_host) const {
  if (!add_adapter) return read_as_stored(first, on_host);
  std::vector<float> sums;
  for_each_chunk(on_host.count(), [&](int64_t done, int64_t length) {
    sums.resize(length);
    read_as_stored(first + done, host_tensor(sums));
    add_adapter(first + done, sums);
    convert(DType::f32, sums.data(), on_host.dtype, on_host.slice(done, length).data, length);
  });
}

void FileTensor::read_as_stored(int64_t first, const Tensor& on_host) const {
  const DType type = dtype();
  const int64_t start = stored.offset + first * size_of(type);
  if (type == on_host.dtype) {
    file->read_at(start, on_host.data, on_host.bytes());
    return;
  }
  std::vector<std::byte> chunk;
  for_each_chunk(on_host.count(), [&](int64_t done, int64_t length) {
    chunk.resize(length * size_of(type));
    file->read_at(start + done * size_of(type), chunk.data(), std::ssize(chunk));
    convert(type, chunk.data(), on_host.dtype, on_host.slice(done, length).data, length);
  });
}

void FileTensor::load(Backend& backend, int64_t first, const Tensor& on_device) const {
  if (backend.traits().host_memory) {
    backend.finish();
    read(first, on_device);
    return;
  }
  std::vector<std::byte> chunk;
  for_each_chunk(on_device.count(), [&](int64_t done, int64_t length) {
    chunk.resize(length * size_of(on_device.dtype));
    read(first + done, {chunk.data(), on_device.dtype, 1, length});
    backend.upload(chunk.data(), on_device.slice(done, length));
  });
}

std::vector<FileTensor> open_tensors(const Path& path) {
  const auto file = std::make_shared<const File>(path);
  std::vector<FileTensor> tensors;
  for (StoredTensor& stored : read_safetensors_header(*file).tensors)
    tensors.push_back({file, std::move(stored)});
  return tensors;
}

void write_from_host(const Tensor& tensor, SafetensorsWriter& writer) {
  writer.write(tensor.data, tensor.bytes());
}

TensorOutlet outlet_of(Backend& backend) {
  return [&backend](const Tensor& tensor, SafetensorsWriter& writer) {
    std::vector<std::byte> chunk;
    for_each_chunk(tensor.count(), [&](int64_t first, int64_t length) {
      chunk.resize(length * size_of(tensor.dtype));
      backend.download(tensor.slice(first, length), chunk.data());
      writer.write(chunk.data(), std::ssize(chunk));
    });
  };
}

std::vector<int64_t> stored_shape(const ParameterInfo& parameter) {
  if (parameter.is_matrix()) return {parameter.rows, parameter.columns};
  return {parameter.columns};
}

}  // namespace gptsmith
