// What a chat template in Jinja can write, found without running it. One template comes in many spellings,
// and they have the same outline.
#pragma once

#include <string>
#include <string_view>

namespace gptsmith {

struct TemplateOutline {
  // The output of every branch in turn, but for the branches about tools. A value stands as {role},
  // {content}, {trimmed} or {stripped} (the content without some whitespace), {bos}, {date} or {other}.
  std::string text;
  bool computes = false;  // Whether it sets a variable to more than another's value.
};

TemplateOutline outline_of(std::string_view jinja);

}  // namespace gptsmith
