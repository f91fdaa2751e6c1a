// What the update rules have in common.
#pragma once

#include <string>
#include <vector>

#include "core/random.h"
#include "formats/optimizer_files.h"
#include "train/shard.h"
#include "train/step_config.h"

namespace gptsmith {

struct Update {
  Tensor gradients;  // Laid out as the shard.
  Tensor spare;      // A flat buffer that the update may overwrite. On a single rank it may be `gradients`.
  double gradient_scale = 1;
  double rate = 0;
  RandomStream rounding;
  std::span<const double> expert_load;  // As in StepStats, or empty.
};

// How a rule treats a parameter.
struct Treatment {
  bool decays = false;
  double rate_scale = 1;
  bool is_lazy = false;  // As in AdamW.

  bool operator==(const Treatment&) const = default;
};

// A part of a rank's shard that one rule updates alike.
struct RulePart {
  OwnedRange range;
  Treatment treatment;
  int64_t state_offset = 0;

  Tensor in_state(const Tensor& state) const { return state.slice(state_offset, range.length); }
};

// A rule's parts. Its state holds them end to end, and nothing for the other rule's.
struct RuleParts {
  std::vector<RulePart> list;
  int64_t size = 0;

  // Joins the range to the last part if it can, so that an update takes few operations.
  void add(const OwnedRange& range, const Treatment& treatment) {
    if (range.length == 0) return;
    if (!list.empty() && list.back().treatment == treatment && list.back().range.end() == range.begin) {
      list.back().range.length += range.length;
    } else {
      list.push_back({range, treatment, size});
    }
    size += range.length;
  }

  void describe(const std::string& name, const Tensor& state, std::vector<StateRange>& ranges) const {
    for (const RulePart& part : list) ranges.push_back({name, part.range.begin, part.in_state(state)});
  }
};

}  // namespace gptsmith
