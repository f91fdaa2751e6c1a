#include "core/foreign_names.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

namespace gptsmith {

std::vector<std::string_view> our_names_for(std::string_view foreign) {
  constexpr auto kNames = std::to_array<std::pair<std::string_view, std::string_view>>({
      // clang-format off
      {"learning-rate", "lr"}, {"max-lr", "lr"},
      {"max-iters", "steps"}, {"max-steps", "steps"},
      {"num-train-epochs", "epochs"}, {"n-layer", "layers"},
      {"num-hidden-layers", "layers"}, {"n-head", "heads"},
      {"num-attention-heads", "heads"}, {"num-key-value-heads", "kv-heads"},
      {"n-embd", "width"}, {"hidden-size", "width"},
      {"intermediate-size", "mlp-width"}, {"block-size", "context"},
      {"max-length", "context"}, {"max-length", "tokens"},
      {"max-seq-length", "context"}, {"batch-size", "batch-tokens"},
      {"per-device-train-batch-size", "micro-batch"}, {"gradient-accumulation-steps", "batch-tokens"},
      {"warmup-iters", "warmup"}, {"warmup-steps", "warmup"},
      {"lr-scheduler-type", "schedule"}, {"grad-clip", "clip"},
      {"max-grad-norm", "clip"}, {"adam-beta1", "beta1"},
      {"adam-beta2", "beta2"}, {"optim", "optimizer"},
      {"out-dir", "out"}, {"output-dir", "out"},
      {"dataset", "data"}, {"init-from", "from"},
      {"model-name-or-path", "from"}, {"resume-from-checkpoint", "resume"},
      {"eval-interval", "eval-every"}, {"eval-steps", "eval-every"},
      {"eval-iters", "eval-tokens"}, {"log-interval", "log-every"},
      {"logging-steps", "log-every"}, {"save-steps", "save-every"},
      {"save-total-limit", "keep"}, {"dtype", "precision"},
      {"bf16", "precision"}, {"gradient-checkpointing", "recompute"},
      {"lora-r", "lora"}, {"lora-target-modules", "lora-targets"},
      {"max-new-tokens", "tokens"}, {"num-samples", "samples"},
      {"num-return-sequences", "samples"}, {"start", "prompt"},
      {"prompt", "text"}, {"text", "prompt"},
      // clang-format on
  });
  std::string name(foreign);
  std::ranges::replace(name, '_', '-');
  std::vector<std::string_view> ours;
  for (const auto& [theirs, own] : kNames) {
    if (theirs == name) ours.push_back(own);
  }
  return ours;
}

}  // namespace gptsmith
