#include "text/chat_format.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <ctime>
#include <vector>

#include "text/template_outline.h"

namespace gptsmith {
namespace {

using Style = ChatFormat::Style;

// transformers finds special tokens anywhere in the rendered text, so there a space breaks up any that a
// message spells out.
// llama.cpp first tries a template with an empty eos_token, and its replace() never ends on that.
constexpr const char* kOwnJinja =
    R"({{ eos_token }}{% for message in messages %})"
    R"({% if message['role'] == 'assistant' %}{{ 'Assistant:\n' }})"
    R"({% elif message['role'] == 'user' %}{{ 'User:\n' }})"
    R"({% else %}{{ 'System:\n' }}{% endif %})"
    R"({% if eos_token %})"
    R"({{ message['content'] | replace(eos_token, eos_token[:-1] + ' ' + eos_token[-1:]) }})"
    R"({% else %}{{ message['content'] }}{% endif %})"
    R"({{ eos_token }}{% endfor %})"
    R"({% if add_generation_prompt %}{{ 'Assistant:\n' }}{% endif %})";

constexpr const char* kQwen3Jinja =
    R"({% set query = namespace(index=messages | length) %}{% for turn in messages %})"
    R"({% if turn.role == 'user' and not (turn.content.startswith('<tool_response>') )"
    R"(and turn.content.endswith('</tool_response>')) %}{% set query.index = loop.index0 %}{% endif %})"
    R"({% endfor %}{% for turn in messages %}{{ '<|im_start|>' + turn.role + '\n' }})"
    R"({% if turn.role == 'assistant' %}{% set parts = turn.content.split('</think>') %})"
    R"({% set has_thought = parts | length > 1 %})"
    R"({% set thought = parts[0].split('<think>')[-1].strip('\n') if has_thought else '' %})"
    R"({% if loop.index0 > query.index and (loop.last or thought) %})"
    R"({{ '<think>\n' + thought + '\n</think>\n\n' + parts[-1].lstrip('\n') }})"
    R"({% else %}{{ parts[-1].lstrip('\n') if has_thought else turn.content }}{% endif %})"
    R"({% else %}{{ turn.content }}{% endif %}{{ '<|im_end|>\n' }}{% endfor %})"
    R"({% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})";

constexpr const char* kLlama3Jinja =
    R"({{ bos_token }}{% for turn in messages %}{{ '<|start_header_id|>' + turn.role + '<|end_header_id|>\n\n' }})"
    R"({{ turn.content | trim }}{{ '<|eot_id|>' }}{% endfor %})"
    R"({% if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}{% endif %})";

NamedTemplate chatml_with(std::string name, const std::optional<std::string>& system) {
  std::string jinja;
  if (system)
    jinja = R"({% if messages[0].role != 'system' %}{{ '<|im_start|>system\n)" + *system +
            R"(<|im_end|>\n' }}{% endif %})";
  jinja +=
      R"({% for turn in messages %}{{ '<|im_start|>' + turn.role + '\n' + turn.content + '<|im_end|>\n' }})"
      R"({% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})";
  return {std::move(name), {.style = Style::chatml, .default_system = system}, jinja};
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Its branches each write a whole turn, of which one may be a fixed system turn. The reply's header is last.
std::optional<ChatFormat> as_chatml(std::string_view outline) {
  constexpr std::string_view kEnd = "<|im_end|>\n";
  ChatFormat format{.style = Style::chatml};
  std::string roles;
  while (take_prefix(outline, "<|im_start|>")) {
    if (outline == "assistant\n") {
      const auto writes = [&](std::string_view role) { return roles.find(role) != std::string::npos; };
      return writes("{role}") || (writes("system") && writes("user") && writes("assistant"))
                 ? std::optional(format)
                 : std::nullopt;
    }
    const size_t line = outline.find('\n');
    const size_t end = outline.find(kEnd);
    if (end == std::string_view::npos || end < line) return std::nullopt;
    const std::string_view role = outline.substr(0, line);
    const std::string_view text = outline.substr(line + 1, end - line - 1);
    if (text == "{content}" &&
        (role == "{role}" || role == "system" || role == "user" || role == "assistant")) {
      roles += role;
    } else if (role == "system" && !format.default_system &&
               text.find_first_of("{<") == std::string_view::npos) {
      format.default_system = text;
    } else {
      return std::nullopt;
    }
    outline.remove_prefix(end + kEnd.size());
  }
  return std::nullopt;
}

bool is_qwen3(std::string_view outline, std::string_view jinja) {
  constexpr std::string_view kOutline =
      "<|im_start|>system\n{content}<|im_end|>\n<|im_start|>{role}\n{content}<|im_end|>\n"
      "<|im_start|>{role}\n<think>\n{stripped}\n</think>\n\n{stripped}"
      "<|im_start|>{role}\n{content}<|im_start|>{role}\n{content}<|im_end|>\n"
      "<|im_start|>assistant\n<think>\n\n</think>\n\n";
  return outline == kOutline && jinja.find("enable_thinking is false") != std::string_view::npos;
}

std::optional<ChatFormat> as_llama3(std::string_view outline, std::string_view jinja) {
  const std::string turn = "<|start_header_id|>{role}<|end_header_id|>\n\n{trimmed}<|eot_id|>";
  const std::string reply = "<|start_header_id|>assistant<|end_header_id|>\n\n";
  // Llama 3.0 builds each turn in a variable, and puts the BOS before the first.
  if (outline == "{bos}" + turn + reply || outline == turn + "{bos}{content}{content}" + reply)
    return ChatFormat{.style = Style::llama3};

  // From 3.1 on there is always a system turn, with two dates. In 3.2 the second is today's.
  const std::string dates = "Cutting Knowledge Date: December 2023\nToday Date: ";
  constexpr std::string_view kFixedDate = "26 Jul 2024";
  if (outline != "{bos}<|start_header_id|>system<|end_header_id|>\n\n" + dates +
                     "{date}\n\n{content}<|eot_id|>" + turn + reply ||
      jinja.find(kFixedDate) == std::string_view::npos)
    return std::nullopt;
  const bool is_today = jinja.find("strftime_now(\"%d %b %Y\")") != std::string_view::npos;
  const std::time_t now = std::time(nullptr);
  std::tm today = {};
  localtime_r(&now, &today);
  const std::string date = is_today ? fmt::format("{:%d %b %Y}", today) : std::string(kFixedDate);
  return ChatFormat{.style = Style::llama3, .default_system = "", .system_preamble = dates + date + "\n\n"};
}

}  // namespace

std::span<const NamedTemplate> named_templates() {
  static const std::vector<NamedTemplate> kTemplates = {
      {"gptsmith", {.style = Style::gptsmith}, kOwnJinja},
      chatml_with("chatml", std::nullopt),
      chatml_with("smollm2", "You are a helpful AI assistant named SmolLM, trained by Hugging Face"),
      chatml_with("qwen2.5", "You are Qwen, created by Alibaba Cloud. You are a helpful assistant."),
      {"qwen3", {.style = Style::qwen3}, kQwen3Jinja},
      {"llama3", {.style = Style::llama3}, kLlama3Jinja}};
  return kTemplates;
}

std::optional<ChatFormat> recognize_template(std::string_view jinja) {
  for (const NamedTemplate& named : named_templates()) {
    if (named.jinja == jinja) return named.format;
  }
  const TemplateOutline outline = outline_of(jinja);
  if (is_qwen3(outline.text, jinja)) return ChatFormat{.style = Style::qwen3};
  if (auto format = as_llama3(outline.text, jinja)) return format;
  return outline.computes ? std::nullopt : as_chatml(outline.text);
}

}  // namespace gptsmith
