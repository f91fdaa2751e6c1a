#include <nlohmann/json.hpp>

#include "commands/commands.h"
#include "text/id_lists.h"

namespace gptsmith {
namespace {

int run_tokenize(Invocation& invocation) {
  std::string file = "-";
  std::string tokenizer_name = "gpt2";
  bool decode = false;
  // The text is taken as it stands, so that decoding gives it back.
  TextOptions options{.keep_line_ends = true, .allow_binary = true};
  SettingTable flags;
  flags.text("FILE", file, "The text, or with [[decode]] the ids; - is standard input");
  flags.text("tokenizer", tokenizer_name, "gpt2, bytes, a tokenizer's file, a data folder or a model")
      .shown_as("NAME");
  flags.toggle("decode", decode, "Read ids and print their text");
  options.declare(flags);
  invocation.parse(flags);
  if (!flags.given("FILE")) invocation.require_standard_input("FILE");

  const std::shared_ptr<const Tokenizer> tokenizer = load_tokenizer(tokenizer_name);
  TextStream input(ByteStream::open(file), options);
  std::string result;
  const TextSink write = invocation.wants_json()
                             ? TextSink([&](std::string_view text) { result += text; })
                             : TextSink([&](std::string_view text) { invocation.print(text); });
  if (decode) {
    write_decoded(input, *tokenizer, write);
    if (invocation.wants_json()) invocation.print_json({{"text", result}});
  } else {
    const int64_t count = write_ids(input, *tokenizer, invocation.wants_json() ? ',' : ' ', write);
    invocation.print(invocation.wants_json() ? fmt::format("{{\"ids\":[{}],\"tokens\":{}}}\n", result, count)
                                             : "\n");
  }
  return 0;
}

}  // namespace

Command tokenize_command() {
  return {.name = "tokenize",
          .summary = "Print the token ids of a text, or the text of ids",
          .example = "echo 'Hello, world' | gptsmith tokenize",
          .run = run_tokenize};
}

}  // namespace gptsmith
