#include "eval/hellaswag.h"

#include <array>
#include <cmath>
#include <utility>

#include "core/error.h"
#include "eval/harness_text.h"
#include "eval/statistics.h"

namespace gptsmith {
namespace {

constexpr std::array<double, HellaSwag::kEndings> kUnitLengths = {1, 1, 1, 1};

// The ending with the least loss for its length. A tie goes to the earliest.
size_t chosen_ending(std::span<const Outcome> outcomes, std::span<const double> lengths) {
  size_t best = 0;
  for (size_t i = 1; i < outcomes.size(); ++i) {
    if (outcomes[i].loss / lengths[i] < outcomes[best].loss / lengths[best]) best = i;
  }
  return best;
}

// Whether the choice survives the worst case: its own loss higher, and all the others' lower.
bool choice_is_safe(std::span<const Outcome> outcomes, std::span<const double> lengths, double noise) {
  const size_t best = chosen_ending(outcomes, lengths);
  std::vector<Outcome> worst(outcomes.begin(), outcomes.end());
  for (size_t i = 0; i < worst.size(); ++i)
    worst[i].loss += (i == best ? noise : -noise) * std::sqrt(worst[i].tokens);
  return chosen_ending(worst, lengths) == best;
}

}  // namespace

void HellaSwagRecord::split_context() {
  const size_t stop = ctx.find_last_of(".!?");
  const size_t space = stop == std::string::npos ? stop : ctx.find(' ', stop);
  ctx_a = ctx.substr(0, space);
  ctx_b = space == std::string::npos ? "" : ctx.substr(space + 1);
}

HellaSwag::Item HellaSwag::nanogpt_item(const HellaSwagRecord& record, const Tokenizer& tokenizer) {
  Item item{.start = tokenizer.encode_start(record.ctx), .label = record.label};
  for (const std::string& ending : record.endings) {
    item.endings.push_back(tokenizer.encode(' ' + ending));
    item.lengths.push_back(static_cast<double>(item.endings.back().size()));
  }
  return item;
}

HellaSwag::Item HellaSwag::harness_item(const HellaSwagRecord& record, const Tokenizer& tokenizer) {
  const std::string start =
      without_markup(record.activity_label + ": " + record.ctx_a + ' ' + capitalized(record.ctx_b));
  Item item{.label = record.label};
  for (const std::string& marked : record.endings) {
    const std::string ending = without_markup(marked);
    EncodedPair pair = encode_pair(tokenizer, start, ' ' + ending);
    item.start = std::move(pair.start);
    item.endings.push_back(std::move(pair.continuation));
    item.lengths.push_back(static_cast<double>(count_characters(ending)));
  }
  return item;
}

void HellaSwag::add(const HellaSwagRecord& record, const Tokenizer& tokenizer) {
  if (std::ssize(record.endings) != kEndings) {
    throw InputError("\"endings\" should hold {} texts, not {}", kEndings, record.endings.size());
  }
  if (record.label < 0 || record.label >= kEndings) {
    throw InputError("\"label\" should be from 0 to {}, not {}", kEndings - 1, record.label);
  }
  Item item =
      variant_ == Variant::nanogpt ? nanogpt_item(record, tokenizer) : harness_item(record, tokenizer);
  if (item.start.empty()) throw InputError("\"ctx\" is empty");
  for (int64_t i = 0; i < kEndings; ++i) {
    if (record.endings[i].empty() || item.endings[i].empty()) throw InputError("ending {} is empty", i);
  }
  constexpr size_t kBesideTokens =
      512;  // Its vectors, the allocator's headers, and room for the list to grow.
  size_t tokens = item.start.capacity();
  for (const std::vector<Token>& ending : item.endings) tokens += ending.capacity();
  held_bytes_ += static_cast<int64_t>(kBesideTokens + tokens * sizeof(Token));
  items_.push_back(std::move(item));
}

std::string HellaSwag::procedure() const {
  return variant_ == Variant::nanogpt ? "as build-nanogpt and llm.c score it; acc_norm is per token"
                                      : "as lm-evaluation-harness scores it; acc_norm is per character";
}

std::vector<Passage> HellaSwag::passages(int64_t item) const {
  return choice_passages(items_[item].start, items_[item].endings, context_);
}

bool HellaSwag::is_close_call(int64_t item, std::span<const Outcome> outcomes, double noise) const {
  return !choice_is_safe(outcomes, kUnitLengths, noise) ||
         !choice_is_safe(outcomes, items_[item].lengths, noise);
}

Report HellaSwag::report(std::span<const Outcome> outcomes) const {
  int64_t right_by_sum = 0;
  int64_t right_by_mean = 0;
  for (int64_t index = 0; index < items(); ++index) {
    const Item& item = items_[index];
    const auto endings = outcomes.subspan(index * kEndings, kEndings);
    right_by_sum += std::cmp_equal(chosen_ending(endings, kUnitLengths), item.label) ? 1 : 0;
    right_by_mean += std::cmp_equal(chosen_ending(endings, item.lengths), item.label) ? 1 : 0;
  }
  return {
      .unit = "items",
      .count = items(),
      .figures = {proportion("acc", right_by_sum, items()), proportion("acc_norm", right_by_mean, items())}};
}

}  // namespace gptsmith
