#include "text/template_outline.h"

#include <algorithm>
#include <vector>

#include "text/character_class.h"

namespace gptsmith {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool mentions(std::string_view text, std::string_view part) { return text.find(part) != kNowhere; }
std::string_view stripped(std::string_view text) {
  return without_initial_whitespace(without_final_whitespace(text));
}

// Where the first of `wanted` starts that is not inside a string.
size_t find_in_code(std::string_view code, std::initializer_list<std::string_view> wanted) {
  char quote = 0;
  for (size_t at = 0; at < code.size(); ++at) {
    if (quote != 0) {
      if (code[at] == quote) quote = 0;
      if (code[at] == '\\') ++at;
    } else if (code[at] == '\'' || code[at] == '"') {
      quote = code[at];
    } else if (std::ranges::any_of(wanted,
                                   [&](std::string_view one) { return code.substr(at).starts_with(one); })) {
      return at;
    }
  }
  return kNowhere;
}

std::string outline_of_term(std::string_view term) {
  if (term.size() >= 2 && (term[0] == '\'' || term[0] == '"') && term.back() == term[0] &&
      find_in_code(term, {" ", "|"}) == kNowhere) {
    std::string text;
    for (size_t at = 1; at + 1 < term.size(); ++at)
      text += term[at] != '\\' ? term[at] : term[++at] == 'n' ? '\n' : term[at];
    return text;
  }
  std::string name(term);
  std::erase_if(name, [](char c) { return mentions(" '\"[]", {&c, 1}); });
  if (name == "bos_token") return "{bos}";
  if (name == "date_string") return "{date}";
  if (name.ends_with("content|trim")) return "{trimmed}";
  if (mentions(name, "content.") && name.ends_with(R"(strip(\n))")) return "{stripped}";
  if (name.find_first_of("|(") != std::string::npos || mentions(term, " if ")) return "{other}";
  if (name.ends_with("role")) return "{role}";
  return name.ends_with("content") || name == "system_message" ? "{content}" : "{other}";
}

std::string outline_of_sum(std::string_view sum) {
  std::string text;
  while (true) {
    const size_t plus = find_in_code(sum, {"+", "~"});
    text += outline_of_term(stripped(sum.substr(0, plus)));
    if (plus == kNowhere) return text;
    sum.remove_prefix(plus + 1);
  }
}

class Outliner {
 public:
  void write(std::string_view text) {
    if (is_live()) outline_.text += text;
  }

  void take_expression(std::string_view code) {
    if (!code.starts_with("raise_exception")) write(outline_of_sum(code));
  }

  void take_statement(std::string_view code) {
    const std::string_view word = code.substr(0, code.find_first_of(" ("));
    const std::string_view rest = stripped(code.substr(word.size()));
    const bool closes = word == "endif" || word == "endfor" || word == "elif" || word == "else";
    if (closes && !branches_.empty()) branches_.pop_back();
    if (word == "if" || word == "for" || word == "elif" || word == "else") {
      const bool needs_tools = mentions(rest, "tool") && !rest.starts_with("not ") &&
                               !rest.starts_with('(') && !rest.starts_with("tools is none");
      branches_.push_back(is_live() && !needs_tools);
    } else if (word == "set") {
      take_assignment(stripped(rest.substr(rest.find('=') + 1)));
    } else if (!closes && !word.ends_with("generation")) {
      write("{other}");
    }
  }

  const TemplateOutline& outline() const { return outline_; }

 private:
  bool is_live() const { return branches_.empty() || branches_.back(); }

  void take_assignment(std::string_view value) {
    if (mentions(value, "<|") || mentions(value, "bos_token")) write(outline_of_sum(value));
    const std::string text = outline_of_sum(value);
    outline_.computes |= is_live() && !text.empty() && text != "{content}" && text != "{role}";
  }

  TemplateOutline outline_;
  std::vector<bool> branches_;  // Those that are open, and whether each can run without tools.
};

size_t find_tag(std::string_view text) {
  size_t at = text.find('{');
  while (at != kNowhere && text.substr(at + 1, 1).find_first_of("{%#") == kNowhere)
    at = text.find('{', at + 1);
  return at;
}

}  // namespace

// Whitespace goes as with trim_blocks and lstrip_blocks, which transformers sets.
TemplateOutline outline_of(std::string_view jinja) {
  Outliner outliner;
  if (jinja.ends_with('\n')) jinja.remove_suffix(1);
  bool starts_line = true;
  for (size_t start = find_tag(jinja); start != kNowhere; start = find_tag(jinja)) {
    std::string_view text = jinja.substr(0, start);
    const char kind = jinja[start + 1];
    jinja.remove_prefix(start + 2);
    const size_t end = kind == '#' ? jinja.find("#}") : find_in_code(jinja, {kind == '{' ? "}}" : "%}"});
    if (end == kNowhere) return {.text = "{other}"};
    std::string_view code = jinja.substr(0, end);
    jinja.remove_prefix(end + 2);

    const size_t indented = text.find_last_not_of(" \t") + 1;
    if (code.starts_with('-')) {
      text = without_final_whitespace(text);
      code.remove_prefix(1);
    } else if (kind != '{' && (indented == 0 ? starts_line : text[indented - 1] == '\n')) {
      text = text.substr(0, indented);
    }
    starts_line = kind != '{' && jinja.starts_with('\n');
    if (starts_line) jinja.remove_prefix(1);
    if (code.ends_with('-')) {
      jinja = without_initial_whitespace(jinja);
      code.remove_suffix(1);
    }
    outliner.write(text);
    if (kind == '{') outliner.take_expression(stripped(code));
    if (kind == '%') outliner.take_statement(stripped(code));
  }
  outliner.write(jinja);
  return outliner.outline();
}

}  // namespace gptsmith
