#include "run/speedrun.h"

#include <array>
#include <cmath>

#include "core/units.h"

namespace gptsmith {

std::span<const ModelConfig> speedrun_shapes() {
  static constexpr auto kShapes = std::to_array<ModelConfig>({{2, 1, 64, 64},
                                                              {2, 2, 128, 128},
                                                              {3, 2, 128, 128},
                                                              {4, 2, 128, 128},
                                                              {4, 3, 192, 128},
                                                              {6, 4, 256, 256},
                                                              {6, 6, 384, 256},
                                                              {8, 8, 512, 512},
                                                              {12, 12, 768, 1024},
                                                              {24, 16, 1024, 1024}});
  return kShapes;
}

int64_t speedrun_sample(int64_t width, int64_t vocab) {
  const int64_t size = std::max<int64_t>(16 * width, 2048);
  return vocab >= 2 * size ? size : 0;
}

void choose_speedrun_methods(RunRequest& request, int64_t vocab) {
  UpdateSettings& update = request.step.update;
  const int64_t width = request.step.model.width.value();
  const auto prefer = [&](const char* name, auto& setting, auto value) {
    if (!request.given.contains(name)) setting = value;
  };
  fill(request.step.model.head, ModelSettings::Head::untied);
  fill(update.sampled_softmax, speedrun_sample(width, vocab));
  fill(update.embedding_update, EmbeddingUpdate::lazy);
  fill(update.embedding_rate_scale, 3);
  prefer("schedule", request.rate.schedule, Schedule::Kind::wsd);
  fill(request.rate.floor, 0);
  if (request.step.algorithm != Algorithm::muon) return;
  fill(request.rate.peak,
       parse_number(fmt::format("{:.2g}", 0.006 * std::sqrt(128 / static_cast<double>(width)))));
  // Small models have short runs of small batches, where a rare token's row waits many steps for its turn.
  const bool is_small = width <= 256;
  prefer("muon-momentum", update.muon_momentum, is_small ? 0.85 : 0.95);
  prefer("beta1", update.beta1, is_small ? 0.7 : 0.8);
  prefer("beta2", update.beta2, is_small ? 0.99 : 0.95);
}

void choose_speedrun_schedule(RunRequest& request) {
  const int64_t steps = request.length.steps.value();
  if (request.step.algorithm == Algorithm::muon)
    fill(request.rate.warmup, std::min<int64_t>(steps / 50, 100));
  if (request.rate.schedule == Schedule::Kind::wsd) fill(request.rate.decay_steps, divide_up(2 * steps, 3));
}

}  // namespace gptsmith
