#include "model/packed_weights.h"

namespace gptsmith {

PackedWeights::PackedWeights(Backend& backend, Arena& arena, const ParameterTable& table,
                             const WeightViews& weights, bool int8_forward)
    : buffers_(table.entries().size()) {
  for (const ParameterInfo& parameter : table.entries()) {
    if (!parameter.is_multiplied) continue;
    PackWeight packing{.weight = weights[parameter.id],
                       .vocab = parameter.kind == ParameterKind::embedding ? parameter.rows : 0,
                       .allows_int8 = int8_forward,
                       .layout = table.config().layout};
    buffers_[parameter.id] = arena.take(DType::f32, 1, backend.traits().packed_floats(packing));
    packing.packed = buffers_[parameter.id];
    backend.run(packing);
  }
}

}  // namespace gptsmith
