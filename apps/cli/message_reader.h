// The user's side of a chat.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "commands/invocation.h"

namespace gptsmith {

// Reads standard input a message at a time: with a prompt, line editing and history on a terminal, and
// plainly from a pipe or file.
class MessageReader final : public Dialogue {
 public:
  MessageReader();
  ~MessageReader() override;
  MessageReader(const MessageReader&) = delete;
  MessageReader& operator=(const MessageReader&) = delete;

  bool is_interactive() const override { return editor_ != nullptr; }

  // One line, or several if each but the last ends in a backslash. Nothing at the end of the input.
  std::optional<std::string> next() override;

  // Whether Ctrl-C was pressed on the terminal since next() returned. Elsewhere it ends the program.
  bool was_interrupted() const override;

 private:
  class Editor;

  std::optional<std::string> next_line(bool continues);

  std::unique_ptr<Editor> editor_;
  std::unique_ptr<std::istream> file_;  // Set if the input is a file, which is decoded whole.
};

}  // namespace gptsmith
