#include "text/chat_template.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/error.h"
#include "text/character_class.h"
#include "text/tokenizer_config.h"

namespace gptsmith {
namespace {

// The special tokens of a style. The last ends a turn.
std::vector<std::string_view> markers_of(ChatFormat::Style style) {
  if (style == ChatFormat::Style::gptsmith) return {};
  if (style == ChatFormat::Style::llama3) return {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"};
  return {"<|im_start|>", "<|im_end|>"};
}

std::optional<std::string_view> missing_marker(const Vocabulary& vocabulary, const ChatFormat& format) {
  for (const std::string_view marker : markers_of(format.style)) {
    if (!vocabulary.find_special(marker)) return marker;
  }
  return std::nullopt;
}

std::optional<ChatFormat> usable_format(const Vocabulary& vocabulary) {
  const std::optional<ChatFormat> format = recognize_template(vocabulary.chat_template);
  return format && !missing_marker(vocabulary, *format) ? format : std::nullopt;
}

Token end_of_turn_in(const Vocabulary& vocabulary, const ChatFormat& format) {
  const std::vector<std::string_view> markers = markers_of(format.style);
  const std::optional<Token> token =
      markers.empty() ? vocabulary.end_of_sequence() : vocabulary.find_special(markers.back());
  if (!token) throw InputError("the tokenizer has no end-of-text token, which a chat needs to end each turn");
  return *token;
}

std::string_view without_initial_newlines(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of('\n'), text.size()));
}

// A reply of Qwen3's, as its template divides it.
struct Reasoning {
  std::string_view thought;
  std::string_view answer;

  explicit Reasoning(std::string_view reply) : answer(reply) {
    constexpr std::string_view kOpen = "<think>";
    constexpr std::string_view kClose = "</think>";
    if (reply.find(kClose) == std::string_view::npos) return;
    answer = without_initial_newlines(reply.substr(reply.rfind(kClose) + kClose.size()));
    thought = reply.substr(0, reply.find(kClose));
    if (const size_t open = thought.rfind(kOpen); open != std::string_view::npos)
      thought.remove_prefix(open + kOpen.size());
    thought = without_initial_newlines(thought.substr(0, thought.find_last_not_of('\n') + 1));
  }
};

std::string template_names(std::string_view divider) {
  std::vector<std::string> names;
  for (const NamedTemplate& named : named_templates()) names.push_back(named.name);
  return fmt::format("{}", fmt::join(names, divider));
}

const NamedTemplate& template_named(const std::string& name, const Vocabulary& vocabulary) {
  const auto named = std::ranges::find(named_templates(), name, &NamedTemplate::name);
  if (named == named_templates().end())
    throw InputError("[[chat-template]]: '{}' is not one of {}", name, template_names(", "));
  if (const auto marker = missing_marker(vocabulary, named->format))
    throw InputError("[[chat-template={}]] needs the special token {}, which the tokenizer lacks", name,
                     *marker);
  return *named;
}

}  // namespace

// The text between two special tokens is encoded together, as transformers does: whitespace may merge across
// a header and a content.
class ChatTemplate::Writer {
 public:
  explicit Writer(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  int64_t bytes() const { return bytes_; }

  Writer& text(std::string_view text) {
    pending_ += text;
    bytes_ += std::ssize(text);
    return *this;
  }

  // It is text where the tokenizer has no such token.
  Writer& marker(std::string_view spelling) {
    const std::optional<Token> token = tokenizer_.vocabulary().find_special(spelling);
    if (!token) return text(spelling);
    tokens().push_back(*token);
    bytes_ += std::ssize(spelling);
    return *this;
  }

  std::vector<Token>& tokens() {
    std::ranges::copy(tokenizer_.encode(std::exchange(pending_, {})), std::back_inserter(tokens_));
    return tokens_;
  }

 private:
  const Tokenizer& tokenizer_;
  std::vector<Token> tokens_;
  std::string pending_;
  int64_t bytes_ = 0;
};

std::string_view name_of(Role role) {
  constexpr std::array<std::string_view, 3> kNames{"system", "user", "assistant"};
  return kNames[static_cast<size_t>(role)];
}

std::string_view turn_header(Role role) {
  constexpr std::array<std::string_view, 3> kHeaders{"System:\n", "User:\n", "Assistant:\n"};
  return kHeaders[static_cast<size_t>(role)];
}

ChatTemplate::ChatTemplate(const Tokenizer& tokenizer)
    : tokenizer_(&tokenizer),
      format_(usable_format(tokenizer.vocabulary()).value_or(ChatFormat{})),
      end_of_turn_(end_of_turn_in(tokenizer.vocabulary(), format_)) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  if (format_.style == ChatFormat::Style::gptsmith) start_ = end_of_turn_;
  if (format_.style == ChatFormat::Style::llama3)
    start_ = vocabulary.named.bos ? vocabulary.named.bos : vocabulary.start_of_text;
}

std::vector<Token> ChatTemplate::opening(Role first) const {
  std::vector<Token> tokens;
  if (first != Role::system && format_.default_system)
    tokens = turn({Role::system, *format_.default_system}, {.is_first = true}).tokens;
  if (start_) tokens.insert(tokens.begin(), *start_);
  return tokens;
}

void ChatTemplate::write_header(Role role, Writer& writer) const {
  if (format_.style == ChatFormat::Style::gptsmith) {
    writer.text(turn_header(role));
  } else if (format_.style == ChatFormat::Style::llama3) {
    writer.marker("<|start_header_id|>").text(name_of(role)).marker("<|end_header_id|>").text("\n\n");
  } else {
    writer.marker("<|im_start|>").text(name_of(role)).text("\n");
  }
}

EncodedTurn ChatTemplate::turn(const Message& message, TurnPlace place) const {
  using enum ChatFormat::Style;
  Writer writer(*tokenizer_);
  write_header(message.role, writer);
  if (place.is_first && message.role == Role::system) writer.text(format_.system_preamble);
  const int64_t header_bytes = writer.bytes();

  std::string_view content = message.content;
  if (format_.style == llama3) {
    constexpr std::string_view kSeparators = "\x1C\x1D\x1E\x1F";  // Whitespace to Python, and not to Unicode.
    content = without_initial_whitespace(without_final_whitespace(content, kSeparators), kSeparators);
  } else if (format_.style == qwen3 && message.role == Role::assistant) {
    const Reasoning reply(content);
    content = reply.answer;
    if (place.follows_last_query && (place.is_last || !reply.thought.empty())) {
      writer.marker("<think>").text("\n").text(reply.thought).text("\n").marker("</think>").text("\n\n");
      content = without_initial_newlines(content);
    }
  }
  EncodedTurn turn{.content_offset = writer.bytes() - (content.data() - message.content.data())};
  std::vector<Token>& tokens = writer.text(content).tokens();
  turn.content_end = tokens.size();
  for (int64_t bytes = 0; turn.content_first < turn.content_end; ++turn.content_first) {
    bytes += std::ssize(tokenizer_->token_bytes(tokens[turn.content_first]));
    if (bytes > header_bytes) break;
  }
  tokens.push_back(end_of_turn_);
  if (format_.style == chatml || format_.style == qwen3) writer.text("\n");
  turn.tokens = std::move(writer.tokens());
  return turn;
}

std::vector<Token> ChatTemplate::reply_prompt() const {
  Writer writer(*tokenizer_);
  write_header(Role::assistant, writer);
  return writer.tokens();
}

std::vector<TurnPlace> ChatTemplate::places_in(std::span<const Message> messages) {
  size_t last_query = messages.size();
  for (size_t i = 0; i < messages.size(); ++i) {
    const std::string& text = messages[i].content;
    const bool is_from_tool = text.starts_with("<tool_response>") && text.ends_with("</tool_response>");
    if (messages[i].role == Role::user && !is_from_tool) last_query = i;
  }
  std::vector<TurnPlace> places(messages.size());
  for (size_t i = 0; i < places.size(); ++i)
    places[i] = {.is_first = i == 0, .is_last = i + 1 == places.size(), .follows_last_query = i > last_query};
  return places;
}

std::vector<Token> ChatTemplate::conversation(std::span<const Message> messages) const {
  std::vector<Token> tokens = opening(messages.empty() ? Role::user : messages[0].role);
  const std::vector<TurnPlace> places = places_in(messages);
  for (size_t i = 0; i < messages.size(); ++i)
    std::ranges::copy(turn(messages[i], places[i]).tokens, std::back_inserter(tokens));
  return tokens;
}

void declare_chat_template(SettingTable& table, std::optional<std::string>& name) {
  table
      .text("chat-template", name,
            "How conversations are written; by default, as the model's own template says")
      .shown_as(template_names("|"));
}

std::shared_ptr<const Tokenizer> ready_for_chat(const std::shared_ptr<const Tokenizer>& tokenizer,
                                                const std::optional<std::string>& name) {
  const Vocabulary& vocabulary = tokenizer->vocabulary();
  const std::optional<ChatFormat> own = usable_format(vocabulary);
  if (name) {
    const NamedTemplate& named = template_named(*name, vocabulary);
    return own == named.format ? tokenizer : with_chat_template(*tokenizer, named.jinja);
  }
  if (own) return tokenizer;
  const NamedTemplate& ours = named_templates()[0];
  const NamedTemplate& chatml = named_templates()[1];
  if (vocabulary.chat_template.empty())
    return with_chat_template(*tokenizer, (missing_marker(vocabulary, chatml.format) ? ours : chatml).jinja);
  warn(
      "the model's chat template is not one that is known here, so gptsmith's own stands in. To choose "
      "another, pass [[chat-template]] with one of {}",
      template_names(", "));
  return with_chat_template(*tokenizer, ours.jinja);
}

std::shared_ptr<const Tokenizer> with_chat_template(const Tokenizer& tokenizer, const std::string& jinja) {
  Vocabulary vocabulary = tokenizer.vocabulary();
  vocabulary.chat_template = jinja;
  add_stop_token(vocabulary, end_of_turn_in(vocabulary, usable_format(vocabulary).value_or(ChatFormat{})));
  return std::make_shared<const Tokenizer>(std::move(vocabulary));
}

}  // namespace gptsmith
