// The ways of writing a conversation that are known here, and how a model's Jinja template is told to be one.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/integers.h"

namespace gptsmith {

struct ChatFormat {
  enum class Style : uint8_t {
    // <|endoftext|>User:\n...<|endoftext|>Assistant:\n...<|endoftext|>
    // Ours. It needs no token that GPT-2 lacks.
    gptsmith,
    // <|im_start|>user\n...<|im_end|>\n
    chatml,
    // ChatML in which the last reply has a <think> part, and earlier ones lose theirs.
    qwen3,
    // <|start_header_id|>user<|end_header_id|>\n\n...<|eot_id|>, with the text trimmed, after one BOS.
    llama3,
  };

  Style style = Style::gptsmith;
  std::optional<std::string> default_system;  // For a conversation that starts without a system turn.
  std::string system_preamble;                // It goes before the text of that first system turn.

  bool operator==(const ChatFormat&) const = default;
};

// A template that users can ask for.
struct NamedTemplate {
  std::string name;
  ChatFormat format;
  std::string jinja;  // For transformers and llama.cpp.
};

// Ours comes first, and ChatML second.
std::span<const NamedTemplate> named_templates();

// Nothing if the template may write a conversation without tools in any other way than the format does.
std::optional<ChatFormat> recognize_template(std::string_view jinja);

}  // namespace gptsmith
