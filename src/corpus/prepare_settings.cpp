#include "corpus/prepare.h"

namespace gptsmith {

void PrepareSettings::declare(SettingTable& table) {
  table
      .list("INPUT", inputs,
            "Files, folders, patterns, - for standard input, URLs or hf://datasets/OWNER/NAME/PATH")
      .required();
  table.text("out", out, "The data folder to make. An interrupted one is continued")
      .shown_as("DATA")
      .names_output()
      .required();
  table
      .text("tokenizer", tokenizer,
            "gpt2, bytes, chars, bpe:N to learn N tokens from the input, a tokenizer's file, or a model")
      .shown_as("NAME");
  table.toggle("chat", corpus.chat, "The records are conversations, for fine-tuning");
  table.toggle("preferences", corpus.preferences,
               "The records are pairs of a chosen and a rejected reply, for DPO");
  declare_chat_template(table, chat_template);
  table.count("threads", threads, "By default, one for each core; the result is the same with any")
      .between(1, 4096);

  table.section("Reading");
  corpus.read.declare(table);
  table
      .list("prompt-field", corpus.chat_fields.prompt,
            "The field with the prompt, or repeated, with its parts. Implies [[chat]]")
      .shown_as("NAME");
  table.text("reply-field", corpus.chat_fields.reply, "The field with the reply. Implies [[chat]]")
      .shown_as("NAME");
  table.text("separator", corpus.separator,
             R"(Text that divides documents, such as '<|endoftext|>' or '\n\n')");
  table.toggle("skip-bad-records", corpus.skip_bad_records, "Skip and count records that cannot be read");
  table.toggle("keep-crlf", corpus.read.text.keep_line_ends,
               "Keep CRLF and CR line ends, which otherwise become LF");
  corpus.read.text.declare(table);

  table.section("Splits and shards");
  table
      .number("val-fraction", val_fraction,
              "The share held out at the end for validation; 0 for none (default: 0.1, up to 5M tokens)")
      .between(0, 0.99);
  table.toggle("val-each", val_each, "Hold out that share at the end of each source, not of the whole input");
  table.count("val-first", val_first, "Hold out the first N tokens instead, as build-nanogpt does with 100M")
      .at_least(1);
  table.list("val", val, "Validate on this input instead, and train on all the others. May be repeated")
      .shown_as("INPUT");
  table.exclusive({"val-fraction", "val-first", "val"});
  table.count("shard-tokens", shard_tokens, "Tokens in each shard").between(1, 1e12);
  table.count("max-tokens", max_tokens, "Stop after this many tokens, both splits together").at_least(2);
}

PrepareSettings PrepareSettings::checked() const {
  if (inputs.empty()) throw InputError("there is no input. Name a file or a folder").about("INPUT");
  if (out.empty()) throw InputError("[[out]] is empty. Name the folder to make");
  const int ways = int{val_fraction || val_each} + int{val_first.has_value()} + int{!val.empty()};
  if (ways > 1)
    throw InputError(
        "[[val]], [[val-first]] and [[val-fraction]] or [[val-each]] each choose the validation split. Give "
        "one");

  PrepareSettings settings = *this;
  CorpusOptions& options = settings.corpus;
  options.chat |= chat_template || !options.chat_fields.prompt.empty() || !options.chat_fields.reply.empty();
  options.pairs_are_chats = options.chat;
  options.chat |= options.preferences;
  if (options.chat && !options.separator.empty())
    throw InputError("[[separator]] divides plain text, and does not apply to conversations. Leave it out");
  if (options.chat && !options.read.text_field.empty())
    throw InputError(
        "[[text-field]] does not apply to conversations. Name their fields with [[prompt-field]] and "
        "[[reply-field]]");
  // The text will have lost its carriage returns by the time that the separator is looked for.
  if (!options.read.text.keep_line_ends)
    options.separator = decode_text(options.separator, spell_setting("separator"), {.allow_binary = true});
  return settings;
}

}  // namespace gptsmith
