#include "model/weights.h"

#include <algorithm>

#include "core/thread_pool.h"

namespace gptsmith {

Weights::Weights(Backend& backend, const ModelConfig& config, FrozenType frozen_type)
    : Weights(backend, Transformer(config), nullptr, frozen_type) {}

Weights::Weights(Backend& backend, Transformer transformer, std::shared_ptr<const FrozenWeights> frozen,
                 FrozenType frozen_type)
    : transformer_(std::move(transformer)),
      frozen_(frozen ? std::move(frozen)
                     : std::make_shared<const FrozenWeights>(backend, table(), frozen_type)),
      master_(backend, DType::f32, table().size()),
      low_precision_(backend, backend.traits().matrices,
                     backend.traits().matrices == DType::f32 ? 0 : table().size()),
      views_(table().weight_views([this](const ParameterInfo& parameter) {
        if (frozen_->holds(parameter)) return (*frozen_)[parameter];
        return parameter.in(parameter.is_matrix() && low_precision_ ? low_precision_ : master_);
      })) {}

void Weights::initialize(Backend& backend, uint64_t seed, int threads) const {
  constexpr int64_t kChunk = 1 << 20;  // Values drawn on the host between two uploads.
  constexpr int64_t kTask = 1 << 13;
  ThreadPool pool(threads);
  std::vector<float> staging;
  int64_t number = 0;
  for (const ParameterInfo& info : table().entries()) {
    const RandomStream stream = RandomStream(seed, Purpose::weights).fork(number++);
    for (int64_t first = 0; first < info.count(); first += kChunk) {
      const int64_t length = std::min(kChunk, info.count() - first);
      staging.assign(length, info.mean);
      pool.for_each(info.deviation > 0 ? divide_up(length, kTask) : 0, [&](int64_t task, int /*thread*/) {
        const int64_t begin = task * kTask;
        stream.fill_normal(first + begin, info.deviation,
                           std::span(staging).subspan(begin, std::min(kTask, length - begin)));
      });
      backend.upload(staging.data(), master_.slice(info.offset + first, length));
    }
  }
  refresh_low_precision(backend);
}

void Weights::refresh_low_precision(Backend& backend) const {
  if (low_precision_) backend.run(Copy{.source = master_, .target = low_precision_});
}

}  // namespace gptsmith
