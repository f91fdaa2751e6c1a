// A conversation with a model. The KV cache lasts from turn to turn, so only new tokens are read.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "infer/decoder.h"
#include "infer/sampler.h"
#include "text/chat_template.h"

namespace gptsmith {

struct ChatSettings {
  std::string system;                        // Empty: the template's own system turn, if it has one.
  std::optional<std::string> template_name;  // In place of the model's own.
  int64_t reply_tokens = 512;                // The most that one reply may have.
  SamplingSettings sampling;
  RandomStream stream;
};

struct Reply {
  enum class End : uint8_t { by_itself, token_limit, full_context, interrupted };

  std::string text;
  End end = End::by_itself;
  int64_t dropped_exchanges = 0;  // Old messages, each with its reply, that had to make room.
  int64_t cut_tokens = 0;         // Lost from the start of a message that was too long by itself.
};

class Chat {
 public:
  // Called after each token with the text that it completes, which may be none. False interrupts the reply.
  using Listener = std::function<bool(std::string_view text)>;

  // Throws InputError if the system turn leaves no room to talk. The model must outlive this.
  Chat(const Model& model, const std::shared_ptr<const Tokenizer>& tokenizer, ChatSettings settings);

  // The most tokens of a conversation that are kept. A cache for all of a Qwen's positions would take 9 GB.
  static int64_t context_of(const ModelConfig& config) {
    return config.rotary ? std::min<int64_t>(config.context, 8192) : config.context;
  }

  Reply respond(const std::string& message, const Listener& listener = {});
  // Adds an earlier exchange to the conversation.
  void recall(const std::string& message, const std::string& reply);
  // Forgets all but the system turn.
  void reset() { exchanges_.clear(); }

  // The tokens that the model has read, for tests.
  std::span<const Token> window() const { return decoder_.window(0); }

 private:
  int64_t reply_room() const;
  int64_t message_room() const;
  std::vector<Token> user_turn(const std::string& message, Reply& reply) const;
  bool read_conversation(std::span<const Token> latest, int64_t room, Reply& reply);
  void generate_reply(std::vector<Token> latest, const Listener& listener, Reply& reply);

  std::shared_ptr<const Tokenizer> tokenizer_;
  ChatTemplate template_;
  ChatSettings settings_;
  int64_t context_;
  Decoder decoder_;
  std::vector<Token> opening_;                // What every prompt starts with.
  std::deque<std::vector<Token>> exchanges_;  // Each is a user's turn and the assistant's.
  int64_t draws_ = 0;
};

}  // namespace gptsmith
