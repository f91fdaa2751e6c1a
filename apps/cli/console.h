// The program's side of the library's events: messages and progress go to stderr, and settings are flags.
#pragma once

#include "commands/invocation.h"
#include "core/events.h"

namespace gptsmith {

// Writes printable(line) and a newline to stderr.
void print_message(std::string_view line);

class Console final : public EventSink {
 public:
  void on_message(Severity severity, std::string_view text) override;
  // A bar with the rate and the time left on a terminal, and a plain line now and then in a log. Work that
  // ends within a second shows nothing.
  std::unique_ptr<ProgressView> on_progress(const ProgressStart& start) override;
  std::string spell(std::string_view name, std::string_view value) const override;
};

}  // namespace gptsmith
