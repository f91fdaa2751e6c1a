// HellaSwag: which of four endings does the model find most likely? The two variants give different figures,
// and docs/evaluation.md sets them side by side.
#pragma once

#include "eval/multiple_choice.h"

namespace gptsmith {

// The data set's fields. Only the harness variant reads activity_label, ctx_a and ctx_b.
struct HellaSwagRecord {
  std::string ctx;
  std::vector<std::string> endings;
  int64_t label = 0;
  std::string activity_label;
  std::string ctx_a;
  std::string ctx_b;

  // For copies that lack ctx_a and ctx_b: the latter is the unfinished sentence that ends ctx.
  void split_context();
};

class HellaSwag final : public MultipleChoice {
 public:
  enum class Variant : uint8_t { nanogpt, harness };
  static constexpr int64_t kEndings = 4;

  HellaSwag(Variant variant, int64_t context) : MultipleChoice(context), variant_(variant) {}

  // Throws InputError for a record that cannot be scored.
  void add(const HellaSwagRecord& record, const Tokenizer& tokenizer);

  std::string procedure() const override;

 private:
  static Item nanogpt_item(const HellaSwagRecord& record, const Tokenizer& tokenizer);
  static Item harness_item(const HellaSwagRecord& record, const Tokenizer& tokenizer);

  Variant variant_;
};

}  // namespace gptsmith
