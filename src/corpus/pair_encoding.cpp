#include "corpus/pair_encoding.h"

#include <algorithm>

namespace gptsmith {
namespace {

std::vector<Token> bare_tokens(const Conversation& side, const Tokenizer& tokenizer, Token end) {
  std::string text = side[0].content + side[1].content;
  if (const std::string_view spelt = tokenizer.token_bytes(end); text.ends_with(spelt))
    text.resize(text.size() - spelt.size());
  std::vector<Token> tokens = tokenizer.encode_start(text);
  tokens.push_back(end);
  return tokens;
}

}  // namespace

Pair encode_sides(std::span<const Conversation> sides, const Tokenizer& tokenizer, const ChatTemplate& chat) {
  const bool is_bare = sides[0][0].is_bare;
  std::vector<Token> prompt;
  if (is_bare) {
    prompt = tokenizer.encode_start(sides[0][0].content);
  } else {
    prompt = chat.conversation(
        std::vector<Message>(sides[0].begin(), std::ranges::find(sides[0], true, &Turn::is_example)));
    std::ranges::copy(chat.reply_prompt(), std::back_inserter(prompt));
  }
  Pair pair;
  int64_t shared = std::ssize(prompt);
  for (size_t side = 0; side < pair.size(); ++side) {
    std::vector<Token>& tokens = pair.at(side).tokens;
    tokens = is_bare ? bare_tokens(sides[side], tokenizer,
                                   tokenizer.vocabulary().end_of_sequence().value_or(chat.end_of_turn()))
                     : chat.conversation(std::vector<Message>(sides[side].begin(), sides[side].end()));
    shared = std::min<int64_t>(shared, std::ranges::mismatch(prompt, tokens).in1 - prompt.begin());
  }
  for (PromptAndReply& text : pair) {
    // A reply's first token needs one before it.
    if (shared == 0)
      text.tokens.insert(text.tokens.begin(), tokenizer.end_of_text().value_or(chat.end_of_turn()));
    text.reply_start = std::max<int64_t>(shared, 1);
  }
  return pair;
}

void read_pairs(const std::string& name, const CorpusOptions& options, const Tokenizer& tokenizer,
                const std::function<bool(Pair)>& visit) {
  const TemporaryInputs found(name);
  const auto ready = ready_for_chat({std::shared_ptr<const Tokenizer>(), &tokenizer}, std::nullopt);
  const ChatTemplate chat(*ready);
  CorpusReader reader(found.inputs, {.read = options.read,
                                     .chat = true,
                                     .preferences = true,
                                     .pairs_are_chats = options.pairs_are_chats,
                                     .is_for_prepare = false});
  ReadingLog log;
  bool wants_more = true;
  for (CorpusBatch batch; wants_more && reader.next(batch); log.absorb(batch.log, true)) {
    for (size_t i = 0; wants_more && i < batch.conversations.size(); i += 2)
      wants_more = visit(encode_sides(std::span(batch.conversations).subspan(i, 2), *ready, chat));
  }
  log.announce();
}

}  // namespace gptsmith
