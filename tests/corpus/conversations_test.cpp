#include "corpus/conversations.h"

#include <gtest/gtest.h>

namespace gptsmith {
namespace {

// Each turn as its role's letter, a colon or for a scored one a star, and its content.
std::string spelt_conversation(const std::string& json, const ChatFields& named = {},
                               InputFormat format = InputFormat::json) {
  ReadingLog log;
  std::string text;
  for (const Turn& turn : read_conversation(parse_record_value(json).value(), {"here", format}, named, log))
    text += fmt::format("{}{}{};", turn.is_bare ? '-' : "SUA"[static_cast<int>(turn.role)],
                        turn.is_example ? '*' : ':', turn.content);
  return text;
}

// <q> is a user's message "q", and (a) an assistant's.
std::string with_messages(std::string_view sketch) {
  std::string json;
  for (const char byte : sketch) {
    if (byte == '<' || byte == '(') {
      json += fmt::format(R"({{"role": "{}", "content": ")", byte == '<' ? "user" : "assistant");
    } else {
      json += byte == '>' || byte == ')' ? "\"}" : std::string(1, byte);
    }
  }
  return json;
}

void expect_forms(std::initializer_list<std::pair<const char*, const char*>> forms) {
  for (const auto& [sketch, expected] : forms)
    EXPECT_EQ(spelt_conversation(with_messages(sketch)), expected) << sketch;
}

TEST(Conversations, ListsOfMessages) {
  expect_forms({
      {R"({"messages": [{"role": "system", "content": "s"}, <q>, (a), <?>]})", "S:s;U:q;A*a;"},
      {R"({"system": "s", "conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}]})",
       "S:s;U:q;A*a;"},
      {R"({"conversations": [{"role": "model", "value": "a"}]})", "A*a;"},
      {R"([<q>, (a)])", "U:q;A*a;"},
      {R"({"id": 1, "dialogue": [<q>, (a)]})", "U:q;A*a;"},
      {R"({"messages": {"role": ["user", "assistant"], "content": ["q", "a"]}})", "U:q;A*a;"},
      {R"({"messages": [{"role": "assistant", "content": [{"type": "text", "text": "a"}, {"type": "text", "content": "b"},
                                                          {"type": "text", "value": "c"}]}]})",
       "A*abc;"},
      {R"({"messages": [{"role": "system", "content": "s"}]})", ""},
  });
}

TEST(Conversations, MasksOnTurns) {
  for (const char* mask : {R"("weight": 0)", R"("loss_weight": 0.0)", R"("train": false)",
                           R"("training": false)", R"("masked": true)"}) {
    const std::string json =
        fmt::format(R"({{"messages": [{{"role": "assistant", "content": "x", {}}}, (a)]}})", mask);
    EXPECT_EQ(spelt_conversation(with_messages(json)), "A:x;A*a;") << mask;
  }
  expect_forms({
      {R"({"messages": [{"role": "user", "content": "q", "train": true}, (a)]})", "U*q;A*a;"},
      {R"({"messages": [{"role": "user", "content": "q", "weight": 1}, (a)]})", "U:q;A*a;"},
      {R"({"segments": [{"label": false, "text": "q"}, {"label": true, "text": "a"}]})", "-:q;-*a;"},
  });
}

TEST(Conversations, PromptsAndReplies) {
  expect_forms({
      {R"({"instruction": "q", "input": "", "output": "a", "history": [["p", "r"]]})", "U:p;A*r;U:q;A*a;"},
      {R"({"instruction": "q", "context": "c", "response": "a"})", "U:q\n\nc;A*a;"},
      {R"({"instruction": "i", "question": "q", "input": "", "context": "c", "answer": 4})",
       "U:i\n\nq\n\nc;A*4;"},
      {R"({"instruction": "Add 2", "input": "2", "output": 4.50})", "U:Add 2\n\n2;A*4.5;"},
      {R"({"prompt": "Do i to x.", "instruction": "i", "input": "x", "context": "c", "output": "a"})",
       "U:Do i to x.\n\nc;A*a;"},
      {R"({"Prompt": "q", "Completion": "a"})", "U:q;A*a;"},
      {R"({"prompt": [<p>, (r), <q>], "completion": [(a)]})", "U:p;A:r;U:q;A*a;"},
      {R"({"question": "q", "answer": "a", "History": "None known.", "article": {"id": 1}})", "U:q;A*a;"},
      {R"({"article": "t", "summary": "s"})", "U:t;A*s;"},
      {R"({"message_1": "q", "message_2": "a"})", "U:q;A*a;"},
      {R"({"prompt": "q", "completion": null})", ""},
  });
  EXPECT_EQ(spelt_conversation(R"({"q": "?", "options": ["x", "y"], "a": {"texts": ["x"]}})",
                               {{"q", "options"}, "a.texts.0"}),
            "U:?\n\nx\ny;A*x;");
}

TEST(Conversations, OnlyWhatIsPreferredIsScored) {
  expect_forms({
      {R"({"prompt": "q", "chosen": "a", "rejected": "x"})", "U:q;A*a;"},
      {R"({"prompt": [<q>], "chosen": [(a)], "rejected": [(x)]})", "U:q;A*a;"},
      {R"({"chosen": [<p>, (r), <q>, (a)], "rejected": [<p>, (r), <q>, (x)]})", "U:p;A:r;U:q;A*a;"},
      {R"({"prompt": "q", "chosen": [<q>, (a)], "rejected": [<q>, (x)]})", "U:q;A*a;"},
      {R"({"chosen": "It is green.", "rejected": "It is grey."})", "U:It is;A* green.;"},
      {R"({"conversations": [<p>, (r), <q>], "chosen": (a), "rejected": (x)})", "U:p;A:r;U:q;A*a;"},
      {R"({"input": {"messages": [<q>]}, "preferred_output": [(a)], "non_preferred_output": [(x)]})",
       "U:q;A*a;"},
      {R"({"prompt": "q", "completion": "a", "label": true})", "U:q;A*a;"},
      {R"({"prompt": "q", "completion": "x", "label": false})", ""},
      {R"({"instruction": "q", "output": "x", "kto_tag": false})", ""},
      {R"({"instruction": "q", "output": "a", "label": 0})", "U:q;A*a;"},
  });
}

TEST(Conversations, AStringHoldsMessagesOnlyInATable) {
  const std::string json =
      R"({"prompt": "q", "completion": "[{\"role\": \"assistant\", \"content\": \"a\"}]"})";
  EXPECT_EQ(spelt_conversation(json, {}, InputFormat::csv), "U:q;A*a;");
  EXPECT_EQ(spelt_conversation(json), R"(U:q;A*[{"role": "assistant", "content": "a"}];)");
  EXPECT_EQ(spelt_conversation(R"({"prompt": "q", "completion": "[1, 2]"})", {}, InputFormat::csv),
            "U:q;A*[1, 2];");
  EXPECT_THROW(spelt_conversation(R"({"prompt": "[{'role': 'user', 'content': 'q'}]", "completion": "a"})",
                                  {}, InputFormat::csv),
               BadRecord);
}

TEST(Conversations, WhatCannotBeWrittenIsABadRecord) {
  for (const char* json :
       {R"({"text": "t"})", R"({"messages": [{"role": "tool", "content": "t"}]})", R"({"messages": 3})",
        R"([1])", R"({"messages": [{"role": "assistant", "tool_calls": [{}]}]})",
        R"({"messages": [{"role": "user", "content": [{"type": "image", "value": "a.png"}]}]})",
        R"({"messages": [{"role": "assistant", "content": "a", "train": "perhaps"}]})",
        R"({"prompt": "q", "completions": ["a"], "labels": [true]})"})
    EXPECT_THROW(spelt_conversation(json), BadRecord) << json;
}

}  // namespace
}  // namespace gptsmith
