// What a run gets where train picks a Qwen3: the methods that reached a loss soonest in our trials.
// docs/speedrun.md has the figures. Each fills in only what the user left out.
#pragma once

#include <span>

#include "run/request.h"

namespace gptsmith {

// From the smallest up. A run takes the largest that would see kSpeedrunTokensPerWeight.
std::span<const ModelConfig> speedrun_shapes();
constexpr double kSpeedrunTokensPerWeight = 6;

// The size of the sampled softmax, or 0 for a vocabulary that is too small to gain from one.
int64_t speedrun_sample(int64_t width, int64_t vocab);

// Once the width is chosen. `vocab` is 0 if the objective needs the whole softmax.
void choose_speedrun_methods(RunRequest& request, int64_t vocab);
// Once the length is.
void choose_speedrun_schedule(RunRequest& request);

}  // namespace gptsmith
