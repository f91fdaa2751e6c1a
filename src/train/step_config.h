// What a training step computes, and how it is cut up to fit in memory.
#pragma once

#include <algorithm>
#include <optional>

#include "core/settings.h"
#include "model/frozen_weights.h"
#include "model/slot.h"
#include "ops/operations.h"

namespace gptsmith {

enum class Algorithm : uint8_t { adamw, muon };
enum class EmbeddingUpdate : uint8_t { dense, lazy };

// How the weights are learned. A setting that is declared here reaches the step with no other change.
struct UpdateSettings {
  Algorithm algorithm = Algorithm::adamw;  // Its default depends on the run, which declares it.
  double beta1 = 0.9;
  double beta2 = 0.95;
  double muon_momentum = 0.95;
  double muon_scale = 0.2;  // The root mean square of Muon's update, in units of the learning rate.
  double weight_decay = 0.1;
  double clip = 1;  // 0 for none.
  double dropout = 0;
  std::optional<double> average_decay;
  std::optional<double> embedding_rate_scale;
  std::optional<EmbeddingUpdate> embedding_update;  // Of the token embedding and the head.
  std::optional<int64_t> sampled_softmax;  // In a StepConfig, a multiple of 64 below the vocabulary's size.
  DType state = DType::f32;                // Of Adam's moments. It is declared with the settings of memory.

  void declare(SettingTable& table);
};

// A step takes `windows` windows of the data, each of `context` tokens.
struct StepConfig {
  ModelConfig model;
  int64_t context = 0;
  int64_t windows = 1;  // Over all ranks. At least one a lane.
  int64_t lanes = 1;
  uint64_t seed = 0;
  UpdateSettings update;
  bool int8_forward = false;  // As in PassOptions.
  FrozenType frozen_type;     // Of the base, under LoRA.

  // With neither of these, the objective is the next token.
  std::optional<ModelConfig> teacher;  // Frozen.
  FrozenType teacher_type;
  std::optional<double> dpo_beta;

  double flops_per_token() const;  // Of the model's own products, forward and backward.

  // The most tokens in a sequence. A window of preferences has room for two.
  int64_t sequence_length() const { return dpo_beta ? context / 2 : context; }
  int64_t tokens() const { return windows * context; }
  int64_t first_window(int64_t lane) const { return lane * windows / lanes; }
  int64_t lane_windows(int64_t lane) const { return first_window(lane + 1) - first_window(lane); }
  // A step's first few windows are its probe: enough to tell later how the model has changed.
  int64_t probe_windows() const { return std::clamp<int64_t>(512 / context, 1, windows); }
  int64_t most_lane_windows() const { return divide_up(windows, lanes); }
};

struct MemoryLayout {
  int64_t micro_batch = 1;           // Windows at a time.
  int64_t head_rows = kHeadGranule;  // Tokens whose logits exist at a time.
  RecomputePolicy recompute;
  bool packs_weights = false;  // Whether a step keeps PackedWeights. It changes no bit.
};

}  // namespace gptsmith
