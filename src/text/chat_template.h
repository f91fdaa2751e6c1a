// How a conversation is written as tokens, for fine-tuning and for chat alike:
//
//     <|endoftext|>System:\n...<|endoftext|>User:\n...<|endoftext|>Assistant:\n...<|endoftext|>
//
// Turns are divided by the end-of-text token, to which no text encodes. So a message cannot pose as another
// turn, and GPT-2's vocabulary needs no new rows.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace gptsmith {

enum class Role : uint8_t { system, user, assistant };

struct Message {
  Role role = Role::user;
  std::string content;
  bool is_example = true;  // An assistant's turn that is not one is read, but not learnt from.
};

// The text that opens a turn.
std::string_view turn_header(Role role);

// The template in Jinja, for transformers and llama.cpp.
std::string_view jinja_chat_template();

// The same tokenizer, but that it is saved with the template.
std::shared_ptr<const Tokenizer> with_chat_template(const Tokenizer& tokenizer);

// A conversation is end_of_turn(), then turn() of each message. To ask for a reply, add reply_prompt() and
// generate until end_of_turn().
class ChatTemplate {
 public:
  // Throws InputError if the tokenizer has no end-of-text token. The tokenizer must outlive this.
  explicit ChatTemplate(const Tokenizer& tokenizer);

  Token end_of_turn() const { return end_of_turn_; }
  std::vector<Token> turn(const Message& message) const;  // Header, content and end_of_turn().
  std::vector<Token> reply_prompt() const;
  std::vector<Token> conversation(std::span<const Message> messages) const;

  // How many of a turn's first tokens hold nothing but its header. The rest of an assistant's turn is scored.
  size_t header_length(Role role, std::span<const Token> turn) const;

 private:
  const Tokenizer* tokenizer_;
  Token end_of_turn_;
};

}  // namespace gptsmith
