// What users say about a chat's replies, and hear about them.
#pragma once

#include "infer/chat.h"

namespace gptsmith {

class ChatFlags {
 public:
  void declare(SettingTable& flags) {
    flags.text("system", settings_.system, "A system prompt, which is never dropped");
    declare_chat_template(flags, settings_.template_name);
    flags.count("tokens", settings_.reply_tokens, "The most tokens in a reply").at_least(1);
    flags.count("seed", seed_, "The same seed and messages give the same replies");
    settings_.sampling.declare(flags);
  }

  ChatSettings settings() const {
    ChatSettings seeded = settings_;
    seeded.stream = RandomStream(seed_, Purpose::sampling);
    return seeded;
  }

 private:
  ChatSettings settings_;
  int64_t seed_ = 1337;
};

// These are in chat.cpp.
void warn_if_not_for_chat(const Tokenizer& tokenizer, const ChatSettings& settings, std::string_view model);
void explain_reply(const Reply& reply);

}  // namespace gptsmith
