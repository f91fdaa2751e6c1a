#include "eval/choices.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "corpus/readers/string_helpers.h"
#include "eval/harness_text.h"

namespace gptsmith {

void Choices::add(const RecordValue& record, const Tokenizer& tokenizer) {
  constexpr size_t kMostUnreadFields = 20;
  std::set<const RecordValue*> read;
  Question question = read_question(record, first_index_, read);
  for (const std::string& field : template_.fields())
    read.insert({record.find(field), record.find(field.substr(0, field.find('.')))});
  for (const RecordValue& member : record.items) {
    if (!read.contains(&member) && !member.is_blank() && unread_fields_.size() < kMostUnreadFields)
      unread_fields_.insert(fmt::format("\"{:.40}\"", member.key));
  }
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
    notice("{} of the answers could be an index or a letter, or a choice's text. They are read as {}",
           doubtful, takes_place ? "indices or letters" : "texts");
  }
}

void Choices::point_out_slips() const {
  if (questions_.empty()) return;
  if (!unread_fields_.empty())
    notice("fields not read: {}. A template can put them in the question", fmt::join(unread_fields_, ", "));
  const std::vector<std::string> fields = template_.fields();
  const auto has = [&](std::string_view name) {
    return std::ranges::any_of(fields,
                               [&](const std::string& field) { return same_field_name(field, name); });
  };
  if (has("answer")) warn("the template shows the model the answer. {{choice}} marks what is to be scored");
  if (has("letter") && prompts_[0].find(questions_[0].choices[0]) == std::string::npos)
    warn("the template scores a letter, but does not show the choices. Add {{choices}}");

  const auto is_later_index = [](const Question& question) {
    return question.is_place_a_count && question.by_place > 0 && !question.by_text;
  };
  if (first_index_ == 0 && questions_.size() > 1 && std::ranges::all_of(questions_, is_later_index))
    warn(
        "no answer is 0, the first choice. If they count from 1, write them as letters, or give `eval` "
        "[[answers-from=1]]");
  const auto point_out = [&](std::string_view slip, const auto& has_it) {
    const auto first = std::ranges::find_if(questions_, has_it, &Question::choices);
    if (first != questions_.end()) warn("question {} has {}", first - questions_.begin() + 1, slip);
  };
  point_out("the same choice twice, and a tie goes to the first", [](const auto& choices) {
    return std::set(choices.begin(), choices.end()).size() < choices.size();
  });
  point_out("a choice that begins or ends with a space, which is scored with it", [](const auto& choices) {
    return std::ranges::any_of(choices, [](const std::string& text) { return without_blanks(text) != text; });
  });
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
