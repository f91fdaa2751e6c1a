#include "model/packed_weights.h"

namespace gptsmith {

PackedWeights::PackedWeights(Backend& backend, Arena& arena, const ParameterTable& table,
                             const WeightViews& weights, bool int8_forward, bool with_head)
    : views_(table.ids()) {
  constexpr int64_t kAlignment = kDeviceAlignment / size_of(DType::f32);
  const ModelConfig& config = table.config();
  std::vector<std::pair<ParameterId, PackWeight>> packings;
  int64_t floats = 0;
  for (const ParameterInfo& parameter : config.is_frozen ? table.frozen() : table.entries()) {
    if (!parameter.is_multiplied || (parameter.kind == ParameterKind::embedding && !with_head)) continue;
    const PackWeight packing{.weight = weights[parameter.id],
                             .vocab = parameter.kind == ParameterKind::embedding ? parameter.rows : 0,
                             .allows_int8 = int8_forward,
                             .layout = config.layout};
    floats += round_up(backend.traits().packed_floats(packing), kAlignment);
    packings.emplace_back(parameter.id, packing);
  }
  if (config.is_frozen) {
    lasting_ = Storage(backend, DType::f32, floats);
  } else {
    passing_ = arena.take(DType::f32, 1, floats);
  }
  const Tensor memory = lasting_ ? Tensor(lasting_) : Tensor(passing_);
  for (int64_t first = 0; auto& [id, packing] : packings) {
    views_[id] = packing.packed = memory.slice(first, backend.traits().packed_floats(packing));
    first += round_up(packing.packed.count(), kAlignment);
    backend.run(packing);
  }
}

}  // namespace gptsmith
