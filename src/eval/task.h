// What every evaluation is: independent items to score, and a way to sum up their outcomes.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "eval/passage.h"
#include "io/json.h"

namespace gptsmith {

// Sums over one continuation's tokens. They are all doubles, so that ranks can add theirs as one array.
struct Outcome {
  double tokens = 0;
  double loss = 0;        // In nats.
  double misses = 0;      // Tokens that were not the model's first choice.
  double divergence = 0;  // KL(model || reference), where there is a reference.
};

// A 95% confidence interval.
struct Interval {
  double low = 0;
  double high = 0;
};

struct Figure {
  std::string name;  // Its key in JSON.
  double value = 0;
  std::optional<Interval> interval;      // One item alone gives none.
  std::optional<double> standard_error;  // Of an accuracy.
};

struct Report {
  std::string unit;  // What `count` counts: tokens or items.
  int64_t count = 0;
  std::vector<Figure> figures;
};

class Task {
 public:
  virtual ~Task() = default;

  // One sentence for the user, on how the figures are reached.
  virtual std::string procedure() const = 0;

  virtual int64_t items() const = 0;
  virtual int64_t outcomes_per_item() const { return 1; }
  // The host memory that it holds, and that scoring it takes.
  int64_t bytes() const { return held_bytes() + items() * outcomes_per_item() * kBytesPerOutcome; }
  // None is larger than the context that the task was made for. Their outcomes count from 0.
  virtual std::vector<Passage> passages(int64_t item) const = 0;

  // Whether the item's verdict could change if each outcome's loss were off by noise * sqrt(tokens).
  virtual bool is_close_call(int64_t /*item*/, std::span<const Outcome> /*outcomes*/,
                             double /*noise*/) const {
    return false;
  }

  // Takes all the items' outcomes, in order.
  virtual Report report(std::span<const Outcome> outcomes) const = 0;

  // What is written out of one item: a list of each of losses, tokens and misses, and any verdict.
  virtual Json details(int64_t item, std::span<const Outcome> outcomes) const;

  // With the figures that a report works out from each.
  static constexpr int64_t kBytesPerOutcome = 2 * sizeof(Outcome);

 private:
  virtual int64_t held_bytes() const { return 0; }
};

}  // namespace gptsmith
