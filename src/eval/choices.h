// The user's own multiple-choice questions, scored as lm-evaluation-harness scores such a task.
#pragma once

#include "eval/multiple_choice.h"
#include "eval/questions.h"

namespace gptsmith {

class Choices final : public MultipleChoice {
 public:
  // Throws InputError for a bad template.
  Choices(const std::optional<std::string>& wording, int64_t context)
      : MultipleChoice(context), template_(wording.value_or("{question}")), has_own_template_(wording) {}

  // Throws InputError for a record that cannot be scored.
  void add(const RecordValue& record, const Tokenizer& tokenizer);
  // Call it after the last. An answer that can be read both as a place and as a text is read as the others
  // are.
  void settle_answers();

  std::string procedure() const override;
  Json details(int64_t item, std::span<const Outcome> outcomes) const override;

 private:
  QuestionTemplate template_;
  bool has_own_template_;
  std::vector<Question> questions_;
  std::vector<std::string> prompts_;
};

}  // namespace gptsmith
