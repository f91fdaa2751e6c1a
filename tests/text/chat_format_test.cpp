#include "text/chat_format.h"

#include <gtest/gtest.h>

namespace gptsmith::test {
namespace {

constexpr std::string_view kChatMlReply =
    R"({% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})";

std::optional<ChatFormat> format_of_turns(const std::string& before, const std::string& turn) {
  return recognize_template(before + "{% for m in messages %}" + turn + "{% endfor %}" +
                            std::string(kChatMlReply));
}

TEST(ChatFormat, ChatMlIsKnownInAnySpelling) {
  for (const std::string turn :
       {R"({{'<|im_start|>' + m['role'] + '\n' + m['content'] + '<|im_end|>' + '\n'}})",
        "\n<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n  ",
        "\n  {# a turn #}\n  {{- \"<|im_start|>\" ~ m.role ~ \"\\n\" -}}\n  {{ m.content }}{{ "
        "'<|im_end|>\\n' -}}\n"}) {
    EXPECT_EQ(format_of_turns("", turn), ChatFormat{.style = ChatFormat::Style::chatml}) << turn;
    const auto with_system = format_of_turns(
        R"({% if tools %}{{ tools | tojson }}{% elif messages[0].role != 'system' %}{{ '<|im_start|>system\nBe brief.<|im_end|>\n' }}{% endif %})",
        turn);
    EXPECT_EQ(with_system.value().default_system, "Be brief.") << turn;
  }
}

TEST(ChatFormat, ANearMissIsNotKnown) {
  const std::string plain = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n";
  for (const auto& [before, turn] : std::vector<std::pair<std::string, std::string>>{
           {"{{ bos_token }}", plain},
           {"", plain + "\n"},
           {"", "{% set m = m | upper %}" + plain},
           {"", "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>"},
           {"", "<|im_start|>{{ m.role }}\n{{ m.content | trim }}<|im_end|>\n"},
           {"", "<|im_start|>{{ m.role | capitalize }}\n{{ m.content }}<|im_end|>\n"},
           {"", "<|im_start|>user\n{{ m.content }}<|im_end|>\n"},
           {"{% macro turn(m) %}{% endmacro %}", plain},
           {"{{ 'unclosed", plain}}) {
    EXPECT_EQ(format_of_turns(before, turn), std::nullopt) << before << turn;
  }
}

}  // namespace
}  // namespace gptsmith::test
