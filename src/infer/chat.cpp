#include "infer/chat.h"

#include <algorithm>

#include "core/error.h"
#include "infer/stop_filter.h"

namespace gptsmith {
namespace {

std::vector<Token> joined(std::vector<Token> first, std::span<const Token> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

Chat::Chat(const Model& model, const std::shared_ptr<const Tokenizer>& tokenizer, ChatSettings settings)
    : tokenizer_(ready_for_chat(tokenizer, settings.template_name)),
      template_(*tokenizer_),
      settings_(std::move(settings)),
      context_(context_of(model.config())),
      decoder_(model, 1, context_),
      opening_(template_.opening(settings_.system.empty() ? Role::user : Role::system)) {
  if (!settings_.system.empty())
    opening_ = joined(opening_, template_.turn({Role::system, settings_.system}, {.is_first = true}).tokens);
  if (message_room() <= std::ssize(template_.turn({Role::user, ""}).tokens)) {
    throw InputError("the model's context of {} tokens leaves no room for a message and a reply; {}",
                     context_,
                     settings_.system.empty() ? "use `sample` instead" : compose("shorten [[system]]"));
  }
}

// What is kept free before a reply starts. A longer one drops old turns as it goes.
int64_t Chat::reply_room() const { return std::clamp<int64_t>(context_ / 4, 1, settings_.reply_tokens); }

int64_t Chat::message_room() const {
  return context_ - std::ssize(opening_) - std::ssize(template_.reply_prompt()) - reply_room();
}

std::vector<Token> Chat::user_turn(const std::string& message, Reply& reply) const {
  EncodedTurn turn = template_.turn({Role::user, message});
  reply.cut_tokens = std::max<int64_t>(0, std::ssize(turn.tokens) - message_room());
  const auto content = turn.tokens.begin() + static_cast<int64_t>(turn.content_first);
  turn.tokens.erase(content, content + reply.cut_tokens);
  return turn.tokens;
}

// Brings the decoder to the opening, as many exchanges as leave `room` tokens free, and `latest`. It keeps
// whatever it has already read of those. False if not even `latest` and one more token fit.
bool Chat::read_conversation(std::span<const Token> latest, int64_t room, Reply& reply) {
  int64_t length = std::ssize(opening_) + std::ssize(latest);
  if (length > context_) return false;
  for (const std::vector<Token>& exchange : exchanges_) length += std::ssize(exchange);
  for (; length + room > context_ && !exchanges_.empty(); exchanges_.pop_front()) {
    length -= std::ssize(exchanges_.front());
    ++reply.dropped_exchanges;
  }
  std::vector<Token> wanted = opening_;
  for (const std::vector<Token>& exchange : exchanges_) wanted = joined(std::move(wanted), exchange);
  wanted = joined(std::move(wanted), latest);

  // The last token is always read, because its logits are needed.
  const std::span<const Token> held = window();
  const int64_t kept =
      std::mismatch(wanted.begin(), wanted.end() - 1, held.begin(), held.end()).first - wanted.begin();
  decoder_.rewind(kept);
  decoder_.read(std::span(wanted).subspan(kept));
  return true;
}

void Chat::generate_reply(std::vector<Token> latest, const Listener& listener, Reply& reply) {
  StopFilter text;
  const auto show = [&](const std::string& fragment) {
    reply.text += fragment;
    return !listener || listener(fragment);
  };
  const auto generate = [&] {
    for (int64_t count = 0; count < settings_.reply_tokens; ++count) {
      const bool needs_room = count == 0 || std::ssize(window()) == context_;
      if (!read_conversation(latest, needs_room ? reply_room() : 0, reply)) return Reply::End::full_context;
      const auto logits = decoder_.logits(0).first(tokenizer_->vocab_size());
      const Token token =
          pick_token(logits, settings_.sampling, settings_.stream.uniform(draws_++), window());
      if (token == template_.end_of_turn() || token == tokenizer_->end_of_text())
        return Reply::End::by_itself;
      latest.push_back(token);
      if (!show(text.push(tokenizer_->token_bytes(token)))) return Reply::End::interrupted;
    }
    return Reply::End::token_limit;
  };
  reply.end = generate();
  show(text.finish());
}

void Chat::recall(const std::string& message, const std::string& reply) {
  exchanges_.push_back(
      joined(template_.turn({Role::user, message}).tokens, template_.turn({Role::assistant, reply}).tokens));
}

Reply Chat::respond(const std::string& message, const Listener& listener) {
  Reply reply;
  const std::vector<Token> turn = user_turn(message, reply);
  generate_reply(joined(turn, template_.reply_prompt()), listener, reply);
  // The reply is encoded afresh, as fine-tuning would have seen it, whichever tokens spelt it.
  exchanges_.push_back(joined(turn, template_.turn({Role::assistant, reply.text}).tokens));
  return reply;
}

}  // namespace gptsmith
