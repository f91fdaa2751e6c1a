#include "model/weights.h"

#include <algorithm>

#include "core/thread_pool.h"

namespace gptsmith {

Weights::Weights(Backend& backend, const ModelConfig& config)
    : table_(config),
      master_(backend, DType::f32, table_.size()),
      narrow_(backend, backend.traits().matrices,
              backend.traits().matrices == DType::f32 ? 0 : table_.size()),
      views_(table_.bind(master_, narrow_)) {}

void Weights::initialize(Backend& backend, uint64_t seed, int threads) const {
  constexpr int64_t kPiece = 1 << 20;  // Values drawn on the host between two uploads.
  constexpr int64_t kTask = 1 << 13;
  ThreadPool pool(threads);
  std::vector<float> staging;
  int64_t number = 0;
  for (const ParameterInfo& info : table_.entries()) {
    const RandomStream stream = RandomStream(seed, Purpose::weights).fork(number++);
    for (int64_t first = 0; first < info.count(); first += kPiece) {
      const int64_t length = std::min(kPiece, info.count() - first);
      staging.assign(length, info.mean);
      pool.for_each(info.is_matrix ? divide_up(length, kTask) : 0, [&](int64_t task, int /*thread*/) {
        const int64_t begin = task * kTask;
        stream.fill_normal(first + begin, info.deviation,
                           std::span(staging).subspan(begin, std::min(kTask, length - begin)));
      });
      backend.upload(staging.data(), master_.slice(info.offset + first, length));
    }
  }
  refresh_narrow(backend);
}

void Weights::refresh_narrow(Backend& backend) const {
  if (narrow_) backend.run(Copy{.source = master_, .target = narrow_});
}

}  // namespace gptsmith
