#include "text/chat_template.h"

#include <array>
#include <utility>

#include "core/error.h"

namespace gptsmith {
namespace {

Token required_end_of_text(const Tokenizer& tokenizer) {
  const std::optional<Token> token = tokenizer.end_of_text();
  if (!token) throw InputError("the tokenizer has no end-of-text token, which a chat needs to end each turn");
  return *token;
}

}  // namespace

std::string_view turn_header(Role role) {
  constexpr std::array<std::string_view, 3> kHeaders{"System:\n", "User:\n", "Assistant:\n"};
  return kHeaders[static_cast<size_t>(role)];
}

// transformers finds special tokens anywhere in the rendered text, so there a space breaks up any that a
// message spells out.
// llama.cpp first tries a template with an empty eos_token, and its replace() never ends on that.
std::string_view jinja_chat_template() {
  return R"({{ eos_token }}{% for message in messages %})"
         R"({% if message['role'] == 'assistant' %}{{ 'Assistant:\n' }})"
         R"({% elif message['role'] == 'user' %}{{ 'User:\n' }})"
         R"({% else %}{{ 'System:\n' }}{% endif %})"
         R"({% if eos_token %})"
         R"({{ message['content'] | replace(eos_token, eos_token[:-1] + ' ' + eos_token[-1:]) }})"
         R"({% else %}{{ message['content'] }}{% endif %})"
         R"({{ eos_token }}{% endfor %})"
         R"({% if add_generation_prompt %}{{ 'Assistant:\n' }}{% endif %})";
}

std::shared_ptr<const Tokenizer> with_chat_template(const Tokenizer& tokenizer) {
  Vocabulary vocabulary = tokenizer.vocabulary();
  vocabulary.has_chat_template = true;
  return std::make_shared<const Tokenizer>(std::move(vocabulary));
}

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer)
    : tokenizer_(&tokenizer), end_of_turn_(required_end_of_text(tokenizer)) {}

// The header is encoded together with the content, as transformers does: whitespace may merge across them.
std::vector<Token> ChatTemplate::turn(const Message& message) const {
  std::vector<Token> tokens = tokenizer_->encode(std::string(turn_header(message.role)) + message.content);
  tokens.push_back(end_of_turn_);
  return tokens;
}

std::vector<Token> ChatTemplate::reply_prompt() const {
  return tokenizer_->encode(turn_header(Role::assistant));
}

std::vector<Token> ChatTemplate::conversation(std::span<const Message> messages) const {
  std::vector<Token> tokens{end_of_turn_};
  for (const Message& message : messages) {
    const std::vector<Token> next = turn(message);
    tokens.insert(tokens.end(), next.begin(), next.end());
  }
  return tokens;
}

size_t ChatTemplate::header_length(Role role, std::span<const Token> turn) const {
  size_t length = 0;
  for (size_t bytes = 0; length < turn.size(); ++length) {
    bytes += tokenizer_->token_bytes(turn[length]).size();
    if (bytes > turn_header(role).size()) break;
  }
  return length;
}

}  // namespace gptsmith
