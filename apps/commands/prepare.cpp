#include "corpus/prepare.h"

#include <nlohmann/json.hpp>

#include "commands/commands.h"
#include "core/units.h"

namespace gptsmith {
namespace {

std::string prepared_summary(const std::string& folder, const Manifest& manifest) {
  return fmt::format("{}: {} {}{}, {} training and {} validation tokens, a vocabulary of {}\n", folder,
                     format_count(manifest.documents),
                     manifest.has_pairs ? "pair"
                     : manifest.is_chat ? "conversation"
                                        : "document",
                     manifest.documents == 1 ? "" : "s", format_count(manifest.tokens(Split::train)),
                     format_count(manifest.tokens(Split::val)), format_count(manifest.vocab_size));
}

int run_prepare(Invocation& invocation) {
  PrepareSettings settings;
  SettingTable flags;
  settings.declare(flags);
  invocation.parse(flags);
  settings.given = flags.given();
  settings.corpus.separator = invocation.with_escapes_read(settings.corpus.separator);
  const PrepareResult result = prepare(settings);
  constexpr int64_t kFewConversations = 1000;
  const Manifest& made = result.manifest;
  if (made.is_chat && made.documents < kFewConversations && made.tokens(Split::val) > 0 &&
      !settings.val_fraction && !settings.val_first && settings.val.empty()) {
    notice(
        "the validation records, by default the last tenth, will not be learnt. If each record has a fact of "
        "its own, pass [[val-fraction=0]]");
  }
  if (invocation.wants_json()) {
    invocation.print_json(result.to_json());
  } else {
    invocation.print(prepared_summary(settings.out, result.manifest));
  }
  return 0;
}

}  // namespace

Command prepare_command() {
  return {.name = "prepare",
          .summary = "Turn text or conversations into a folder of token shards",
          .example = "gptsmith prepare books/ --out data --tokenizer bpe:8192",
          .run = run_prepare};
}

}  // namespace gptsmith
