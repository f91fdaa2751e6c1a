#include "eval/multiple_choice.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "eval/harness_text.h"
#include "eval/statistics.h"

namespace gptsmith {
namespace {

// There are as many choices as lengths.
int64_t chosen_ending(std::span<const Outcome> outcomes, std::span<const double> lengths,
                      bool is_normalised) {
  const auto loss = [&](int64_t i) { return outcomes[i].loss / (is_normalised ? lengths[i] : 1); };
  int64_t best = 0;
  for (int64_t i = 1; i < std::ssize(lengths); ++i) {
    if (loss(i) < loss(best)) best = i;
  }
  return best;
}

// Whether the choice survives the worst case: its own loss higher, and all the others' lower.
bool choice_is_safe(std::span<const Outcome> outcomes, std::span<const double> lengths, bool is_normalised,
                    double noise) {
  const int64_t best = chosen_ending(outcomes, lengths, is_normalised);
  std::vector<Outcome> worst(outcomes.begin(), outcomes.end());
  for (int64_t i = 0; i < std::ssize(worst); ++i)
    worst[i].loss += (i == best ? noise : -noise) * std::sqrt(worst[i].tokens);
  return chosen_ending(worst, lengths, is_normalised) == best;
}

}  // namespace

void MultipleChoice::Item::add_ending(const Tokenizer& tokenizer, std::string_view text,
                                      std::string_view ending, std::string_view choice) {
  EncodedPair pair = encode_pair(tokenizer, text, ending);
  start = std::move(pair.start);
  endings.push_back(std::move(pair.continuation));
  lengths.push_back(static_cast<double>(count_characters(choice)));
}

void MultipleChoice::add_item(Item item, int64_t other_bytes) {
  constexpr size_t kBesideEnding = 128;  // Vectors, the allocator's headers, and room for the list to grow.
  size_t bytes = item.start.capacity() * sizeof(Token);
  for (const std::vector<Token>& ending : item.endings)
    bytes += kBesideEnding + ending.capacity() * sizeof(Token);
  held_bytes_ += static_cast<int64_t>(bytes) + other_bytes;
  most_choices_ = std::max<int64_t>(most_choices_, std::ssize(item.endings));
  items_.push_back(std::move(item));
}

std::vector<Passage> MultipleChoice::passages(int64_t item) const {
  return choice_passages(items_[item].start, items_[item].endings, context_);
}

bool MultipleChoice::is_close_call(int64_t item, std::span<const Outcome> outcomes, double noise) const {
  const std::vector<double>& lengths = items_[item].lengths;
  return !choice_is_safe(outcomes, lengths, false, noise) || !choice_is_safe(outcomes, lengths, true, noise);
}

Report MultipleChoice::report(std::span<const Outcome> outcomes) const {
  const auto accuracy = [&](const std::string& name, bool is_normalised) {
    int64_t right = 0;
    for (int64_t index = 0; const Item& item : items_) {
      const auto own = outcomes.subspan(index++ * most_choices_, most_choices_);
      right += chosen_ending(own, item.lengths, is_normalised) == item.label ? 1 : 0;
    }
    return proportion(name, right, items());
  };
  return {.unit = "items", .count = items(), .figures = {accuracy("acc", false), accuracy("acc_norm", true)}};
}

Json MultipleChoice::details(int64_t item, std::span<const Outcome> outcomes) const {
  const Item& own = items_[item];
  Json line = Task::details(item, outcomes.first(own.endings.size()));
  line["answer"] = own.label;
  line["choice"] = chosen_ending(outcomes, own.lengths, false);
  line["choice_norm"] = chosen_ending(outcomes, own.lengths, true);
  line["correct"] = line["choice"] == own.label;
  return line;
}

}  // namespace gptsmith
