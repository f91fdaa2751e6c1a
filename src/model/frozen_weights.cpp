#include "model/frozen_weights.h"

#include <algorithm>

namespace gptsmith {
namespace {

DType frozen_dtype(const ParameterInfo& parameter, const Traits& traits, FrozenType type) {
  if (!parameter.is_matrix()) return DType::f32;
  if (!traits.host_memory) return traits.matrices;
  if (parameter.kind == ParameterKind::embedding)
    return type.stored == DType::bf16 ? DType::bf16 : DType::f32;
  return type.is_q8 ? DType::q8 : type.stored;
}

}  // namespace

FrozenWeights::FrozenWeights(Backend& backend, const ParameterTable& table, FrozenType type) {
  const auto floats_of = [](const Tensor& view) {
    return round_up(view.bytes(), kDeviceAlignment) / size_of(DType::f32);
  };
  int64_t floats = 0;
  for (const ParameterInfo& parameter : table.frozen()) {
    floats += floats_of(views_[parameter.id] = {nullptr, frozen_dtype(parameter, backend.traits(), type),
                                                parameter.padded_rows, parameter.columns});
  }
  memory_ = Storage(backend, DType::f32, floats);
  for (int64_t first = 0; auto& [id, view] : views_) {
    view.data = memory_.slice(first, floats_of(view)).data;
    first += floats_of(view);
  }
}

// A chunk at a time, so that their f32 values never exist all at once.
void FrozenWeights::fill(Backend& backend, const ParameterTable& table, const ValueSource& values) const {
  constexpr int64_t kChunk = 1 << 17;
  std::vector<float> wide(kChunk);
  std::vector<float> narrow(kChunk);
  for (const ParameterInfo& parameter : table.frozen()) {
    for (int64_t first = 0; first < parameter.count(); first += kChunk) {
      const Tensor target = (*this)[parameter].slice(first, std::min(kChunk, parameter.count() - first));
      values(parameter, first, std::span(wide).first(target.count()));
      if (backend.traits().host_memory) {
        backend.run(
            Copy{.source = {reinterpret_cast<const std::byte*>(wide.data()), DType::f32, 1, target.count()},
                 .target = target});
      } else {
        convert(DType::f32, wide.data(), target.dtype, narrow.data(), target.count());
        backend.upload(narrow.data(), target);
      }
    }
  }
}

}  // namespace gptsmith
