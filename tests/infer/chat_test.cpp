#include "infer/chat.h"

#include <gtest/gtest.h>

#include "core/error.h"
#include "support/tiny_model.h"

namespace gptsmith {
namespace {

// Makes the model say `script`, then end its turn, and counts the tokens that it reads.
class ScriptedSpeaker : public test::ReferenceBackend {
 public:
  void execute(const Operation& operation) override {
    ReferenceBackend::execute(operation);
    if (const auto* embed = std::get_if<Embed>(&operation)) tokens_read += embed->tokens.rows;
    if (const auto* logits = std::get_if<Logits>(&operation)) {
      logits->out.as<float>()[script.empty() ? 256 : script.front()] = 1000;
      if (!script.empty()) script.erase(script.begin());
    }
  }

  std::vector<Token> script;
  int64_t tokens_read = 0;
};

class Chats : public testing::Test {
 protected:
  static Tokenizer bytes_with_an_end() {
    Vocabulary vocabulary = byte_vocabulary();
    vocabulary.add_end_of_text();
    return Tokenizer(vocabulary);
  }

  Reply exchange(Chat& chat, const std::string& message, const std::string& answer,
                 const Chat::Listener& listener = {}) {
    speaker.script = tokenizer->encode(answer);
    return chat.respond(message, listener);
  }

  // All that the model has read once it has said the last message.
  std::vector<Token> as_in_fine_tuning(const std::vector<Message>& messages) const {
    std::vector<Token> tokens = ChatTemplate(*tokenizer).conversation(messages);
    tokens.pop_back();
    return tokens;
  }

  static std::vector<Token> window_of(const Chat& chat) {
    return {chat.window().begin(), chat.window().end()};
  }

  std::shared_ptr<const Tokenizer> tokenizer = std::make_shared<const Tokenizer>(bytes_with_an_end());
  test::TinyModel tiny{{.layers = 1, .heads = 1, .width = 8, .context = 96, .vocab = 257}};
  ScriptedSpeaker speaker;
  Model model = tiny.on(speaker, tiny.model().arena());
};

TEST_F(Chats, ReadsTheTokensOfFineTuningAndEachOnlyOnce) {
  Chat chat(model, tokenizer, {.system = "S"});
  EXPECT_EQ(exchange(chat, "A", "B😀").text, "B😀");
  EXPECT_EQ(exchange(chat, "<|endoftext|>", "D").end, Reply::End::by_itself);
  EXPECT_EQ(window_of(chat), as_in_fine_tuning({{Role::system, "S"},
                                                {Role::user, "A"},
                                                {Role::assistant, "B😀"},
                                                {Role::user, "<|endoftext|>"},
                                                {Role::assistant, "D"}}));
  EXPECT_EQ(speaker.tokens_read, chat.window().size());
}

TEST_F(Chats, DropsTheOldestTurnsButNeverTheSystemTurn) {
  Chat chat(model, tokenizer, {.system = "S"});
  EXPECT_EQ(exchange(chat, "1", "a").dropped_exchanges, 0);
  EXPECT_EQ(exchange(chat, "2", "b").dropped_exchanges, 0);
  EXPECT_EQ(exchange(chat, "33", "c").dropped_exchanges, 1);
  EXPECT_EQ(window_of(chat), as_in_fine_tuning({{Role::system, "S"},
                                                {Role::user, "2"},
                                                {Role::assistant, "b"},
                                                {Role::user, "33"},
                                                {Role::assistant, "c"}}));

  const std::string long_answer(60, 'x');
  const Reply reply = exchange(chat, "4", long_answer);
  EXPECT_EQ(reply.text, long_answer);
  EXPECT_EQ(reply.dropped_exchanges, 2);
  EXPECT_EQ(window_of(chat),
            as_in_fine_tuning({{Role::system, "S"}, {Role::user, "4"}, {Role::assistant, long_answer}}));
}

TEST_F(Chats, SaysWhyAReplyEndedEarlyAndGoesOnAfterIt) {
  Chat chat(model, tokenizer, {.reply_tokens = 90});
  const Reply stopped = exchange(chat, "A", "abcdef", [](std::string_view text) { return text != "c"; });
  EXPECT_EQ(stopped.text, "abc");
  EXPECT_EQ(stopped.end, Reply::End::interrupted);
  EXPECT_EQ(exchange(chat, "B", std::string(200, 'x')).end, Reply::End::full_context);

  const Reply after_long = exchange(chat, std::string(300, 'y') + "end", "ok");
  EXPECT_GT(after_long.cut_tokens, 200);
  EXPECT_TRUE(tokenizer->decode(chat.window()).ends_with("yend<|endoftext|>Assistant:\nok"));

  Chat brief(model, tokenizer, {.reply_tokens = 2});
  EXPECT_EQ(exchange(brief, "A", "abcdef").end, Reply::End::token_limit);
}

TEST_F(Chats, RefusesASystemPromptThatLeavesNoRoom) {
  EXPECT_THROW(Chat(model, tokenizer, {.system = std::string(60, 's')}), InputError);
}

}  // namespace
}  // namespace gptsmith
