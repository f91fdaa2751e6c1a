#include "eval/choices.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "corpus/readers/string_helpers.h"
#include "eval/harness_text.h"

namespace gptsmith {

void Choices::add(const RecordValue& record, const Tokenizer& tokenizer) {
  Question question = read_question(record);
  Item item;
  std::string prompt;
  size_t bytes = 2 * (sizeof(Question) + sizeof prompt);
  for (int64_t i = 0; i < std::ssize(question.choices); ++i) {
    QuestionTemplate::Filled filled = template_.fill(record, question, i);
    if (without_blanks(filled.start).empty()) throw InputError("the question is empty");
    if (chat_ != nullptr) {
      filled.start = without_blanks(filled.start);
      item.start = chat_->conversation(std::array{Message{Role::user, filled.start}});
      std::ranges::copy(chat_->reply_prompt(), std::back_inserter(item.start));
      item.endings.push_back(tokenizer.encode(filled.ending));
      item.lengths.push_back(static_cast<double>(count_characters(filled.choice)));
    } else {
      item.add_ending(tokenizer, filled.start, filled.ending, filled.choice);
    }
    if (item.endings.back().empty())
      throw InputError("choice {} merges into the token before it. Put a space before it in the template", i);
    prompt = std::move(filled.start);
    bytes += 2 * sizeof prompt + question.choices[i].size();
  }
  add_item(std::move(item), static_cast<int64_t>(bytes + prompt.capacity()));
  questions_.push_back(std::move(question));
  prompts_.push_back(std::move(prompt));
}

void Choices::settle_answers() {
  const auto only_places = std::ranges::count(questions_, std::optional<int64_t>(), &Question::by_text);
  const auto only_texts = std::ranges::count(questions_, std::optional<int64_t>(), &Question::by_place);
  int64_t doubtful = 0;
  bool takes_place = false;
  for (int64_t item = 0; const Question& question : questions_) {
    const bool is_doubtful = question.by_place && question.by_text && question.by_place != question.by_text;
    if (is_doubtful) {
      // Where the others do not agree, a JSON number is an index and a string is a text.
      takes_place = (only_places == 0) == (only_texts == 0) ? question.is_answer_number : only_places > 0;
      ++doubtful;
    }
    const bool by_place = is_doubtful ? takes_place : question.by_place.has_value();
    relabel(item++, (by_place ? question.by_place : question.by_text).value_or(0));
  }
  if (doubtful > 0) {
    notice(
        "{} of the answers could be an index or a letter, or a choice's text. The last of them is read as {}",
        doubtful, takes_place ? "an index or a letter" : "a text");
  }
}

std::string Choices::procedure() const {
  double chance = 0;
  for (const Question& question : questions_) chance += 1.0 / static_cast<double>(question.choices.size());
  const char* const place = has_own_template_ ? "in the template" : "after the question and a space";
  return fmt::format("each choice is scored {}; acc_norm is per character. Guessing would get {:.2f}",
                     chat_ != nullptr ? "as the assistant's reply" : place,
                     chance / static_cast<double>(items()));
}

Json Choices::details(int64_t item, std::span<const Outcome> outcomes) const {
  Json line = MultipleChoice::details(item, outcomes);
  line["prompt"] = prompts_[item];
  line["choices"] = questions_[item].choices;
  return line;
}

}  // namespace gptsmith
