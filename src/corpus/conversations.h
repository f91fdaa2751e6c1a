// The forms in which records hold conversations. docs/conversations.md has the table.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "corpus/readers/records.h"
#include "text/chat_template.h"

namespace gptsmith {

// Here `is_example` says whether a turn is scored, whatever its role.
struct Turn : Message {
  // If set, only the tokens that reach into these bytes [first, second) of the content are scored.
  std::optional<std::vector<std::pair<size_t, size_t>>> scored_bytes;
  bool is_bare = false;  // It is written without the template's header and end.
};

using Conversation = std::vector<Turn>;

// The fields that the user has named. Where one is empty, the usual names apply.
struct ChatFields {
  std::vector<std::string> prompt;
  std::string reply;
};

// The record has none of the known forms, or lacks a field that was named.
class UnknownForm : public BadRecord {
 public:
  using BadRecord::BadRecord;
};

struct RecordOrigin {
  std::string where;
  InputFormat format = InputFormat::json;
};

// Ends with the last scored turn. It is empty if the record is left out, and `log` has the reason, as it has
// the fields. Throws BadRecord.
Conversation read_conversation(const RecordValue& record, const RecordOrigin& origin, const ChatFields& named,
                               ReadingLog& log);

// The chosen conversation and the rejected one, in which the turns after their common prompt are scored. Both
// are empty if the record is left out. Strings in TRL's form are bare text, unless `is_chat`. Throws
// BadRecord.
std::array<Conversation, 2> read_pair(const RecordValue& record, const RecordOrigin& origin,
                                      const ChatFields& named, bool is_chat, ReadingLog& log);

// Whether a record with these fields has a known form.
bool is_conversation_form(std::span<const std::string> fields);

}  // namespace gptsmith
