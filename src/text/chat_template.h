// How a conversation is written as tokens, for fine-tuning and for chat alike.
//
// Turns are marked by special tokens, to which no text encodes. So a message cannot pose as another turn.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/settings.h"
#include "text/chat_format.h"
#include "text/tokenizer.h"

namespace gptsmith {

enum class Role : uint8_t { system, user, assistant };

std::string_view name_of(Role role);
// The text that opens a turn in our own template.
std::string_view turn_header(Role role);

struct Message {
  Role role = Role::user;
  std::string content;
  bool is_example = true;  // An assistant's turn that is not one is read, but not learnt from.
};

// Where a message stands in its conversation, which some templates ask.
struct TurnPlace {
  bool is_first = false;
  bool is_last = false;
  bool follows_last_query = false;
};

struct EncodedTurn {
  std::vector<Token> tokens;
  size_t content_first = 0;  // The tokens before this one hold nothing but the header.
  size_t content_end = 0;    // The token that ends the turn. A reply is scored up to and with it.
  int64_t content_offset =
      0;  // Byte i of the content is byte i plus this of the tokens' text, if it is kept.
};

// A conversation is opening(), then turn() of each message. To ask for a reply, add reply_prompt() and
// generate until end_of_turn().
class ChatTemplate {
 public:
  // Takes the tokenizer's own template, and ours if it has none that is known. Throws InputError if the
  // tokenizer lacks a token that the template needs. The tokenizer must outlive this.
  explicit ChatTemplate(const Tokenizer& tokenizer);

  Token end_of_turn() const { return end_of_turn_; }
  // What comes before a first message of that role.
  std::vector<Token> opening(Role first) const;
  EncodedTurn turn(const Message& message, TurnPlace place = {}) const;
  std::vector<Token> reply_prompt() const;

  static std::vector<TurnPlace> places_in(std::span<const Message> messages);
  std::vector<Token> conversation(std::span<const Message> messages) const;

 private:
  class Writer;

  void write_header(Role role, Writer& writer) const;

  const Tokenizer* tokenizer_;
  ChatFormat format_;
  std::optional<Token> start_;  // Of a conversation.
  Token end_of_turn_ = 0;
};

void declare_chat_template(SettingTable& table, std::optional<std::string>& name);

// The tokenizer to write conversations with: this one, with the template of that name if one is given. One
// that has no template gets ChatML if it has its tokens, and otherwise ours. Ours also stands in, with a
// warning, for a template that is not known. Throws InputError.
std::shared_ptr<const Tokenizer> ready_for_chat(const std::shared_ptr<const Tokenizer>& tokenizer,
                                                const std::optional<std::string>& name);

// The same tokenizer as a model that is trained on that template needs it saved.
std::shared_ptr<const Tokenizer> with_chat_template(const Tokenizer& tokenizer, const std::string& jinja);

}  // namespace gptsmith
