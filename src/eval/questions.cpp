#include "eval/questions.h"

#include <fmt/ranges.h>

#include <charconv>
#include <span>

#include "core/error.h"
#include "corpus/readers/string_helpers.h"

namespace gptsmith {
namespace {

constexpr int64_t kLetters = 26;

bool is_scalar(const RecordValue& value) {
  return !value.is_null() && !value.is_list() && !value.is_object();
}

std::string letter_of(int64_t index) {
  if (index >= kLetters) throw InputError("only {} choices can have letters", kLetters);
  return {static_cast<char>('A' + index)};
}

const RecordValue* first_of(const RecordValue& record, std::initializer_list<std::string> names) {
  for (const std::string& name : names) {
    if (const RecordValue* value = record.find(name)) return value;
  }
  return nullptr;
}

[[noreturn]] void refuse_for_lack(const RecordValue& record, std::string_view what,
                                  const std::string& remedy) {
  std::vector<std::string> keys;
  for (const RecordValue& member : record.items) keys.push_back(member.key);
  const auto list = std::ranges::find_if(record.items, [](const RecordValue& member) {
    return member.is_list() && !member.items.empty() && member.items[0].find("answer") != nullptr;
  });
  throw InputError(
      "the record has no {}. Its fields are {:.200}. {}", what, fmt::format("{}", fmt::join(keys, ", ")),
      list != record.items.end() ? compose("If the questions are in one, pass [[records={}]]", list->key)
                                 : remedy);
}

// A list of strings as pandas and numpy write it in a cell: ['a', "it's"], perhaps with no commas.
std::optional<std::vector<std::string>> printed_list(std::string_view text) {
  if (!text.starts_with('[') || !text.ends_with(']')) return std::nullopt;
  std::vector<std::string> strings;
  for (size_t at = 1; (at = text.find_first_not_of(", \r\n", at)) < text.size() - 1; ++at) {
    const char quote = text[at];
    if (quote != '\'' && quote != '"') return std::nullopt;
    std::string& string = strings.emplace_back();
    for (++at; at < text.size() && text[at] != quote; ++at) {
      if (text[at] != '\\') {
        string += text[at];
      } else if (const size_t kind = std::string_view("nt\\'\"").find(text[++at]);
                 kind != std::string_view::npos) {
        string += "\n\t\\'\""[kind];
      } else {
        return std::nullopt;
      }
    }
    if (at >= text.size() - 1) return std::nullopt;
  }
  return strings;
}

std::vector<std::string> listed_choices(const RecordValue& list) {
  if (list.is_text()) {
    const std::string_view cell = without_blanks(list.text);
    if (const auto parsed = parse_record_value(cell); parsed && !parsed->is_text())
      return listed_choices(*parsed);
    if (auto printed = printed_list(cell)) return *printed;
  }
  // ARC's are {"text": [...], "label": [...]}.
  if (const RecordValue* texts = list.is_object() ? list.find("text") : nullptr)
    return listed_choices(*texts);
  std::vector<std::string> choices;
  for (const RecordValue& item : list.items) {
    const RecordValue* text = item.is_object() ? item.find("text") : &item;
    if (text != nullptr && is_scalar(*text)) choices.push_back(text->text);
  }
  if (choices.empty() || choices.size() != list.items.size()) {
    throw InputError(
        R"(the choices should be a list of texts, such as ["yes", "no"], or columns A, B and so on, not {:.60})",
        list.json());
  }
  return choices;
}

// Named A, B... or choice_a, option 1, choice0 and the like. A row may leave the last ones empty.
std::vector<std::string> choices_in_columns(const RecordValue& record, std::set<const RecordValue*>& read) {
  const auto column = [&](const std::string& stem, const std::string& mark) {
    return first_of(record, {stem + mark, stem + '_' + mark, stem + ' ' + mark});
  };
  for (const std::string stem : {"", "choice", "option"}) {
    for (const char first : {'A', '0', '1'}) {
      std::vector<std::string> choices;
      for (int64_t i = 0; i < kLetters; ++i) {
        const RecordValue* cell = column(stem, first == 'A' ? letter_of(i) : std::to_string(first - '0' + i));
        if (cell == nullptr || (stem.empty() && first != 'A')) break;
        read.insert(cell);
        choices.emplace_back(is_scalar(*cell) ? cell->text : "");
      }
      while (!choices.empty() && without_blanks(choices.back()).empty()) choices.pop_back();
      if (!choices.empty()) return choices;
    }
  }
  refuse_for_lack(record, "list \"choices\", and no columns A, B and so on", "Rename them");
}

// C, c, (C), C. or Option C
std::optional<int64_t> letter_in(std::string_view answer) {
  std::string letter = lower_case(without_trailing(without_leading(answer, "("), ")."));
  if (letter.starts_with("option ") || letter.starts_with("choice ")) letter.erase(0, 7);
  if (letter.size() != 1 || letter[0] < 'a' || letter[0] > 'z') return std::nullopt;
  return letter[0] - 'a';
}

// 2 or 2.0
std::optional<int64_t> index_in(std::string_view answer, int64_t first) {
  if (answer.ends_with(".0")) answer.remove_suffix(2);
  int64_t index = 0;
  const auto [rest, error] = std::from_chars(answer.data(), answer.data() + answer.size(), index);
  if (error != std::errc() || rest != answer.data() + answer.size() || index < first) return std::nullopt;
  return index - first;
}

std::optional<int64_t> choice_spelled(std::string_view answer, const std::vector<std::string>& choices) {
  auto found = std::ranges::find(choices, answer, without_blanks);
  if (found == choices.end() && answer.size() > 1) {
    found = std::ranges::find(choices, lower_case(answer),
                              [](const std::string& choice) { return lower_case(without_blanks(choice)); });
  }
  return found == choices.end() ? std::nullopt : std::optional<int64_t>(found - choices.begin());
}

// ARC numbers some of its choices from 1. The labels are a list beside the texts, or one in each choice.
std::optional<int64_t> choice_labelled(std::string_view answer, const RecordValue& list, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const RecordValue* label = first_of(list, {fmt::format("label.{}", i), fmt::format("{}.label", i)});
    if (label != nullptr && label->text == answer) return i;
  }
  return std::nullopt;
}

std::string field_text(const RecordValue& record, const std::string& name) {
  const RecordValue* value = record.find(name);
  if (value == nullptr || value->is_null())
    refuse_for_lack(record, '"' + name + '"', "Fill it in, or name another in the template");
  if (!is_scalar(*value)) throw InputError("\"{}\" should be text, not {:.60}", name, value->json());
  return value->text;
}

bool is_scored_field(std::string_view field) { return field == "choice" || field == "letter"; }

}  // namespace

Question read_question(const RecordValue& record, int64_t first_index, std::set<const RecordValue*>& read) {
  if (!record.is_object())
    throw InputError("a record should have a question, choices and an answer, and this is {:.60}",
                     record.json());
  const RecordValue* list = first_of(record, {"choices", "options"});
  Question question{.choices = list != nullptr ? listed_choices(*list) : choices_in_columns(record, read)};
  const int64_t count = std::ssize(question.choices);
  if (count < 2 || count > kMostChoices)
    throw InputError("a question takes from 2 to {} choices, and this has {}", kMostChoices, count);
  for (int64_t i = 0; i < count; ++i) {
    if (without_blanks(question.choices[i]).empty()) throw InputError("choice {} is empty", i);
  }

  const RecordValue* answer =
      first_of(record, {"answer", "answerKey", "correct answer", "correct_answer", "correct", "label"});
  if (answer == nullptr || answer->is_blank())
    refuse_for_lack(record, "\"answer\"", "Fill it in, or give that name to the one with the right choice");
  read.insert({list, answer});
  if (is_scalar(*answer)) {
    const std::string_view text = without_blanks(answer->text);
    question.is_answer_number = answer->kind == RecordValue::Kind::number;
    question.by_text = choice_spelled(text, question.choices);
    if (list != nullptr) question.by_place = choice_labelled(text, *list, count);
    if (!question.by_place) question.by_place = letter_in(text);
    question.is_place_a_count = !question.by_place;
    if (!question.by_place) question.by_place = index_in(text, first_index);
    if (question.by_place >= count) question.by_place.reset();
  }
  if (!question.by_place && !question.by_text) {
    const bool may_count_from_1 = first_index == 0 && index_in(answer->text, 0) == count;
    throw InputError(
        "the answer should be an index from {} to {}, a letter from A to {}, or a choice's text, not "
        "{:.60}{}",
        first_index, first_index + count - 1, letter_of(std::min(count, kLetters) - 1), answer->json(),
        may_count_from_1 ? compose(". If all the answers count from 1, write them as letters, or give `eval` "
                                   "[[answers-from=1]]")
                         : "");
  }
  return question;
}

QuestionTemplate::QuestionTemplate(const std::string& text) : parts_(1) {
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = std::string_view(text).substr(at);
    if (rest.starts_with("{{") || rest.starts_with("}}") || rest.starts_with("\\\\")) {
      parts_.back().text += text[++at];
    } else if (rest.starts_with("\\n") || rest.starts_with("\\t")) {
      parts_.back().text += text[++at] == 'n' ? '\n' : '\t';
    } else if (!rest.starts_with('{')) {
      parts_.back().text += text[at];
    } else {
      const size_t end = rest.find('}');
      const std::string_view field = without_blanks(rest.substr(1, end - 1));
      if (end == std::string_view::npos || field.empty())
        throw InputError("the template '{}' has a {{ with no name and }} after it. Write a brace as {{{{",
                         text);
      parts_.back().field = field;
      parts_.emplace_back();
      at += end;
    }
  }
  const auto scored = std::ranges::count_if(parts_, is_scored_field, &Part::field);
  if (scored > 1) throw InputError("the template '{}' may have only one {{choice}} or {{letter}}", text);
  if (parts_.size() == 1 || is_scored_field(parts_.front().field))
    throw InputError(
        "the template '{}' needs a field, such as {{question}}, before the choice. Mind that one pair of "
        "braces marks it",
        text);
  if (scored == 1) return;
  parts_.back().text += ' ';
  parts_.back().field = "choice";
  parts_.emplace_back();
}

std::vector<std::string> QuestionTemplate::fields() const {
  std::vector<std::string> names;
  for (const Part& part : std::span(parts_).first(parts_.size() - 1)) names.push_back(part.field);
  return names;
}

QuestionTemplate::Filled QuestionTemplate::fill(const RecordValue& record, const Question& question,
                                                int64_t choice) const {
  Filled filled;
  std::string* text = &filled.start;
  for (const Part& part : parts_) {
    *text += part.text;
    if (is_scored_field(part.field)) {
      filled.choice = part.field == "letter" ? letter_of(choice) : question.choices[choice];
      filled.ending = filled.choice;
      text = &filled.ending;
    } else if (part.field == "choices") {
      for (int64_t i = 0; i < std::ssize(question.choices); ++i)
        *text += fmt::format("{}{}. {}", i > 0 ? "\n" : "", letter_of(i), question.choices[i]);
    } else if (!part.field.empty()) {
      *text += field_text(record, part.field);
    }
  }
  return filled;
}

}  // namespace gptsmith
