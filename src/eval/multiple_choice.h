// Tasks that ask which of several continuations the model finds most likely.
#pragma once

#include "eval/task.h"
#include "text/tokenizer.h"

namespace gptsmith {

// The model's choice has the least loss: summed for acc, and divided by a length for acc_norm. A tie goes to
// the earliest.
class MultipleChoice : public Task {
 public:
  int64_t items() const final { return std::ssize(items_); }
  int64_t outcomes_per_item() const final { return most_choices_; }
  std::vector<Passage> passages(int64_t item) const final;
  bool is_close_call(int64_t item, std::span<const Outcome> outcomes, double noise) const final;
  Report report(std::span<const Outcome> outcomes) const final;
  Json details(int64_t item, std::span<const Outcome> outcomes) const override;

 protected:
  struct Item {
    std::vector<Token> start;
    std::vector<std::vector<Token>> endings;
    std::vector<double> lengths;  // What acc_norm divides each ending's loss by.
    int64_t label = 0;

    // As lm-evaluation-harness encodes and measures it. `choice` is the part of `ending` that has the length.
    void add_ending(const Tokenizer& tokenizer, std::string_view text, std::string_view ending,
                    std::string_view choice);
  };

  explicit MultipleChoice(int64_t context) : context_(context) {}

  // `other_bytes` is what the subclass holds for it.
  void add_item(Item item, int64_t other_bytes = 0);
  void relabel(int64_t item, int64_t label) { items_[item].label = label; }

 private:
  int64_t held_bytes() const final { return held_bytes_; }

  int64_t context_;
  int64_t most_choices_ = 1;
  int64_t held_bytes_ = 0;
  std::vector<Item> items_;
};

}  // namespace gptsmith
