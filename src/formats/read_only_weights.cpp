#include "formats/read_only_weights.h"

#include <algorithm>

namespace gptsmith {
namespace {

bool can_map(const Traits& traits, const ModelFiles& files, const ParameterTable& table) {
  return traits.host_memory && !files.is_adapter() &&
         std::ranges::all_of(table.entries(), [&](const ParameterInfo& parameter) {
           if (files.tensor(parameter).parts.size() > 1) return false;
           const FileTensor& tensor = files.tensor(parameter).parts.front();
           const DType wanted = parameter.is_matrix() ? traits.matrices : DType::f32;
           return tensor.dtype() == wanted && tensor.stored.offset % size_of(wanted) == 0;
         });
}

}  // namespace

ReadOnlyWeights::ReadOnlyWeights(Backend& backend, const ModelFiles& files) {
  const ParameterTable table = parameter_table(files.config());
  if (!can_map(backend.traits(), files, table)) {
    load(backend, files, table);
    return;
  }
  views_ = table.weight_views([&](const ParameterInfo& parameter) {
    const FileTensor& tensor = files.tensor(parameter).parts.front();
    const MappedFile& mapping = mappings_.try_emplace(tensor.file.get(), *tensor.file).first->second;
    return ConstTensor{mapping.bytes().data() + tensor.stored.offset, tensor.dtype(), parameter.rows,
                       parameter.columns};
  });
}

// Matrices are narrowed a chunk at a time, so their f32 values never exist all at once.
void ReadOnlyWeights::load(Backend& backend, const ModelFiles& files, const ParameterTable& table) {
  constexpr int64_t kAlignment = 64;
  int64_t vector_values = 0;
  for (const ParameterInfo& parameter : table.entries()) {
    if (!parameter.is_matrix()) vector_values += round_up(parameter.count(), kAlignment);
  }
  const Tensor matrices = loaded_.emplace_back(backend, backend.traits().matrices, table.size());
  const Tensor vectors = loaded_.emplace_back(backend, DType::f32, vector_values);
  const Storage staging(backend, DType::f32, kChunkValues);
  int64_t used = 0;
  views_ = table.weight_views([&](const ParameterInfo& parameter) {
    const StoredValues& stored = files.tensor(parameter);
    const Tensor target =
        parameter.is_matrix() ? parameter.in(matrices) : vectors.slice(used, parameter.count());
    if (!parameter.is_matrix()) used += round_up(parameter.count(), kAlignment);
    if (target.dtype == DType::f32 || target.dtype == stored.dtype()) {
      stored.load(backend, 0, target.slice(0, parameter.count()));
      return target;
    }
    for_each_chunk(parameter.count(), [&](int64_t first, int64_t length) {
      stored.load(backend, first, staging.slice(0, length));
      backend.run(Copy{.source = staging.slice(0, length), .target = target.slice(first, length)});
    });
    return target;
  });
  backend.finish();
}

}  // namespace gptsmith
