// From what the user asks for to a task that is ready to score.
#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "core/settings.h"
#include "corpus/readers/records.h"
#include "data/manifest.h"
#include "eval/task.h"
#include "io/text_file.h"
#include "text/tokenizer.h"

namespace gptsmith {

struct TaskSettings {
  std::string task;
  std::string data;
  std::optional<std::string> variant;
  std::optional<std::string> wording;  // The template of choices.
  int64_t answers_from = 0;
  std::optional<int64_t> limit;
  std::optional<int64_t> stride;
  Split split = Split::val;
  bool pairs_are_chats = false;
  TextOptions text;
  ReadOptions reading;  // For perplexity and choices, with `text` in place of its own.
  GivenSettings given;

  void declare(SettingTable& table);

  // The variant that applies, or "" if the task has none. Throws InputError for an unknown task or variant,
  // or a setting that the task does not have.
  std::string checked_variant() const;
};

// What a task must know of the model.
struct TaskModel {
  const Tokenizer* tokenizer = nullptr;  // Only the loss can do without.
  int64_t vocab = 0;
  int64_t context = 0;
  int64_t most_bytes = std::numeric_limits<int64_t>::max();  // For Task::bytes().
};

class TaskTooLarge : public InputError {
 public:
  using InputError::InputError;
};

// Reads and checks the items, up to the limit. Throws InputError, naming the file and line of a bad one, and
// TaskTooLarge as soon as they take more memory than they may.
std::unique_ptr<Task> load_task(const TaskSettings& settings, const TaskModel& model);

}  // namespace gptsmith
