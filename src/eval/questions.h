// Reading a user's multiple-choice records, in the forms that spreadsheets and data sets have.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "corpus/readers/record_value.h"

namespace gptsmith {

constexpr int64_t kMostChoices = 256;

struct Question {
  std::vector<std::string> choices;
  // The choice that the answer names, read as an index or a letter, and as a choice's text. One is set. They
  // differ where the choices are themselves numbers or letters.
  std::optional<int64_t> by_place;
  std::optional<int64_t> by_text;
  bool is_answer_number = false;
  bool is_place_a_count = false;  // And not a letter or a label.
};

// An answer that is a number counts from `first_index`. Adds the members that it reads to `read`. Throws
// InputError.
Question read_question(const RecordValue& record, int64_t first_index, std::set<const RecordValue*>& read);

// How a record is put to the model. {NAME} stands for a field, and {choices} for a line for each choice,
// after its letter. What is scored begins at {choice} or {letter}; without either, " {choice}" is added.
class QuestionTemplate {
 public:
  struct Filled {
    std::string start;
    std::string ending;
    std::string choice;  // The part of the ending that differs.
  };

  // \n and \t are read as a line end and a tab, and {{ and }} as braces. Throws InputError.
  explicit QuestionTemplate(const std::string& text);

  // Throws InputError if the record lacks a field.
  Filled fill(const RecordValue& record, const Question& question, int64_t choice) const;

  std::vector<std::string> fields() const;

 private:
  struct Part {
    std::string text;
    std::string field;  // It follows the text. Empty in the last part.
  };

  std::vector<Part> parts_;
};

}  // namespace gptsmith
