#include "eval/hellaswag.h"

#include <utility>

#include "core/error.h"
#include "eval/harness_text.h"

namespace gptsmith {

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
    item.add_ending(tokenizer, start, ' ' + ending, ending);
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
  add_item(std::move(item));
}

std::string HellaSwag::procedure() const {
  return variant_ == Variant::nanogpt ? "as build-nanogpt and llm.c score it; acc_norm is per token"
                                      : "as lm-evaluation-harness scores it; acc_norm is per character";
}

}  // namespace gptsmith
