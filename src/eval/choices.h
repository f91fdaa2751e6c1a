// The user's own multiple-choice questions, scored as lm-evaluation-harness scores such a task.
#pragma once

#include "eval/multiple_choice.h"
#include "eval/questions.h"
#include "text/chat_template.h"

namespace gptsmith {

class Choices final : public MultipleChoice {
 public:
  // With `chat`, which must outlive the calls of add(), the question is a user's message and each choice the
  // start of the reply. Throws InputError for a bad template.
  Choices(const std::optional<std::string>& wording, const ChatTemplate* chat, int64_t first_index,
          int64_t context)
      : MultipleChoice(context),
        template_(wording.value_or("{question}")),
        has_own_template_(wording),
        chat_(chat),
        first_index_(first_index) {}

  // Throws InputError for a record that cannot be scored.
  void add(const RecordValue& record, const Tokenizer& tokenizer);
  // Call it after the last. An answer that can be read both as a place and as a text is read as the others
  // are.
  void settle_answers();
  // Warns of what is allowed, but more likely a slip.
  void point_out_slips() const;

  std::string procedure() const override;
  Json details(int64_t item, std::span<const Outcome> outcomes) const override;

 private:
  QuestionTemplate template_;
  bool has_own_template_;
  const ChatTemplate* chat_;
  int64_t first_index_;
  std::set<std::string> unread_fields_;
  std::vector<Question> questions_;
  std::vector<std::string> prompts_;
};

}  // namespace gptsmith
