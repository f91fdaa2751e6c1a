
#include <nlohmann/json.hpp>

#include "commands/chat_flags.h"
#include "commands/commands.h"
#include "core/error.h"
#include "corpus/readers/string_helpers.h"
#include "infer/loaded_model.h"

namespace gptsmith {
namespace {

constexpr std::string_view kChatHelp =
    "Ctrl-C stops a reply, /reset starts afresh, and /exit or Ctrl-D leaves. A final \\ adds a line.";

// Such as /save or /save notes.txt, but not a path or a sentence.
bool looks_like_command(std::string_view line) {
  const std::string_view word = line.substr(0, line.find(' '));
  return word.size() > 1 && word[0] == '/' && std::ranges::count_if(line, is_blank) <= 1 &&
         std::ranges::all_of(word.substr(1), [](char letter) { return letter >= 'a' && letter <= 'z'; });
}

// Returns the messages.
Json converse(Chat& chat, Dialogue& reader, const Invocation& invocation) {
  const bool prints_replies = !invocation.wants_json();
  if (reader.is_interactive()) notice("{}", kChatHelp);
  Json messages = Json::array();
  while (std::optional<std::string> message = reader.next()) {
    const std::string_view command = without_blanks(*message);
    if (command == "/exit" || command == "/quit") break;
    if (command == "/reset") chat.reset();
    if (command == "/help") notice("{}", kChatHelp);
    if (command == "/reset" || command == "/help" || command.empty()) continue;
    if (looks_like_command(command)) {
      notice("[{0} is no command: there are /reset, /help and /exit. To send it to the model, write /{0}]",
             command);
      continue;
    }
    if (command.starts_with("//") && looks_like_command(command.substr(1)))
      message = std::string(command.substr(1));
    Reply reply;
    try {
      reply = chat.respond(*message, [&](std::string_view text) {
        if (prints_replies) invocation.print(text);
        return !reader.was_interrupted();
      });
    } catch (const InputError& error) {
      if (!reader.is_interactive()) throw;
      notice("[{}]", error.what());  // A slip of the keys must not end the conversation.
      continue;
    }
    if (prints_replies) invocation.print("\n");
    explain_reply(reply);
    messages.push_back({{"role", "user"}, {"content", *message}});
    messages.push_back(
        {{"role", "assistant"}, {"content", reply.text}, {"ended", reply.end == Reply::End::by_itself}});
  }
  return messages;
}

int run_chat(Invocation& invocation) {
  std::string model_name;
  ChatFlags chat_flags;
  DeviceSettings device;
  WeightType weight_type = WeightType::automatic;
  SettingTable flags;
  flags.text("MODEL", model_name, "A model folder, a checkpoint, a run or a hub name").required();
  chat_flags.declare(flags);
  declare_decoding(flags, device, weight_type);
  invocation.parse(flags);
  const ChatSettings settings = chat_flags.settings();

  const auto model = LoadedModel::open(model_name, device, weight_type);
  warn_if_not_for_chat(model->tokenizer(), settings, model_name);
  Chat chat = model->chat(settings);
  Json messages = converse(chat, *invocation.open_dialogue(), invocation);
  if (!settings.system.empty())
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", settings.system}});
  if (invocation.wants_json()) invocation.print_json({{"messages", messages}});
  return 0;
}

}  // namespace

void warn_if_not_for_chat(const Tokenizer& tokenizer, const ChatSettings& settings, std::string_view model) {
  if (tokenizer.vocabulary().chat_template.empty() && !settings.template_name) {
    warn("{} has no chat template, so it was probably not fine-tuned for chat, and it may not answer or stop",
         model);
  }
}

void explain_reply(const Reply& reply) {
  if (reply.cut_tokens > 0) {
    notice("[the message was too long for the context, so its first {} tokens were left out]",
           reply.cut_tokens);
  }
  if (reply.dropped_exchanges > 0) {
    notice("[the context was full, so the oldest {} turns were dropped]", 2 * reply.dropped_exchanges);
  }
  if (reply.end == Reply::End::token_limit)
    notice("[the reply was cut off at the limit that [[tokens]] sets]");
  if (reply.end == Reply::End::full_context) notice("[the reply was cut off because it filled the context]");
  if (reply.end == Reply::End::interrupted) notice("[stopped]");
}

Command chat_command() {
  return {.name = "chat",
          .summary = "Talk with a fine-tuned model",
          .example = "gptsmith chat runs/assistant --system \"Answer in one sentence.\"",
          .run = run_chat};
}

}  // namespace gptsmith
