#include "run/sample_prompt.h"

#include "core/error.h"
#include "data/token_stream.h"
#include "infer/generate.h"
#include "text/chat_template.h"

namespace gptsmith {
namespace {

constexpr int64_t kRoomForTemplate = 128;  // In tokens, with a system turn or a held-out message.

// The tokens before the first reply, in the first conversation where they are few. Empty if there is none.
std::vector<Token> held_out_prompt(const Dataset& data, int64_t most) {
  const Split split = data.tokens(Split::val) > 1 ? Split::val : Split::train;
  std::vector<Token> marks(std::min(data.tokens(split), 64 * kKiB));
  TokenStream(data.files(), data.manifest().marks, split, kMarkCount).read(0, marks);
  for (auto start = marks.begin(); (start = std::find(start, marks.end(), kConversationStart)) != marks.end();
       ++start) {
    const auto reply = std::find(start, marks.end(), kScored);
    if (reply == marks.end() || reply - start > most) continue;
    std::vector<Token> tokens(reply - start);
    TokenStream(data.files(), data.manifest().shards, split, data.vocab_size())
        .read(start - marks.begin(), tokens);
    return tokens;
  }
  return {};
}

// The last user's message in a prompt. Pairs of plain strings have none.
std::optional<std::string> message_in(const Tokenizer& tokenizer, const ChatTemplate& chat,
                                      std::span<const Token> prompt) {
  const EncodedTurn blank = chat.turn({Role::user, ""});
  const std::string header = tokenizer.decode(std::span(blank.tokens).first(blank.content_end));
  const std::string text = tokenizer.decode(prompt);
  const size_t start = text.rfind(header);
  if (start == std::string::npos) return std::nullopt;
  const std::string rest = text.substr(start + header.size());
  return rest.substr(0, rest.find(tokenizer.token_bytes(chat.end_of_turn())));
}

std::string as_dialogue(const std::string& message) { return "User: " + message + "\nAssistant: "; }

SamplePrompt reply_prompt(const RunConfig& config, const Tokenizer& tokenizer, const Dataset& data) {
  const std::string& given = config.watch.sample_prompt;
  const int64_t context = config.step.model.context;
  const ChatTemplate chat(tokenizer);
  SamplePrompt prompt{.tokens = held_out_prompt(data, std::min(kRoomForTemplate, context - 1)),
                      .stops = {std::string(tokenizer.token_bytes(chat.end_of_turn()))}};
  if (const auto end = tokenizer.end_of_text()) prompt.stops.emplace_back(tokenizer.token_bytes(*end));
  const std::optional<std::string> held_out = message_in(tokenizer, chat, prompt.tokens);
  const bool is_plain = !prompt.tokens.empty() && !held_out;
  if (given.empty() && !prompt.tokens.empty()) {
    prompt.shown = held_out ? as_dialogue(*held_out) : tokenizer.decode(prompt.tokens);
  } else if (is_plain) {
    prompt.tokens = prompt_tokens(tokenizer, given, context);
    prompt.shown = given;
  } else {
    const std::string message = given.empty() ? "Hello" : given;
    prompt.tokens = chat.conversation(std::array{Message{Role::user, message}});
    std::ranges::copy(chat.reply_prompt(), std::back_inserter(prompt.tokens));
    const int64_t kept =
        std::min<int64_t>({std::ssize(prompt.tokens), context, most_prompt_tokens(config, &tokenizer)});
    prompt.tokens.erase(prompt.tokens.begin(), prompt.tokens.end() - kept);
    prompt.shown = as_dialogue(message);
  }
  return prompt;
}

}  // namespace

SamplePrompt sample_prompt(const RunConfig& config, const Tokenizer& tokenizer, const Dataset& data) {
  const auto plain = [&, &given = config.watch.sample_prompt] {
    return SamplePrompt{prompt_tokens(tokenizer, given, config.step.model.context), given};
  };
  try {
    return config.watch.samples_reply ? reply_prompt(config, tokenizer, data) : plain();
  } catch (const InputError&) {
    return plain();  // A vocabulary of characters may lack those of our own words.
  }
}

int64_t most_prompt_tokens(const RunConfig& config, const Tokenizer* tokenizer) {
  const std::string& prompt = config.watch.sample_prompt;
  int64_t tokens = std::ssize(prompt);
  try {
    if (tokenizer != nullptr) tokens = std::ssize(tokenizer->encode_start(prompt));
  } catch (const InputError&) {
    tokens = 1;  // sample_prompt() will say why there can be no samples.
  }
  return tokens + (config.watch.samples_reply ? kRoomForTemplate : 0);
}

}  // namespace gptsmith
