#include "corpus/prepare.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "core/events.h"
#include "core/stopwatch.h"
#include "core/units.h"
#include "corpus/corpus_encoding.h"
#include "corpus/learn_tokenizer.h"
#include "corpus/prepare_report.h"
#include "corpus/splits.h"
#include "io/files.h"

namespace gptsmith {
namespace {

// After bad input the user will mend a file, and progress on the old one would only be in the way. It is kept
// if it took longer than this.
constexpr double kSecondsWorthKeeping = 60;

// Everything that the output depends on.
std::string job_of(const PrepareSettings& settings, std::span<const Input> inputs,
                   const Tokenizer* tokenizer) {
  const CorpusOptions& corpus = settings.corpus;
  const TextOptions& text = corpus.read.text;
  Checksum job;
  const auto add = [&](const auto&... values) { (job.add(fmt::format("{}\n", values)), ...); };
  add(tokenizer != nullptr ? tokenizer->identity() : settings.tokenizer, settings.val_fraction.value_or(-1),
      settings.val_first.value_or(0), settings.shard_tokens, settings.max_tokens.value_or(0));
  add(corpus.chat, corpus.separator, static_cast<int>(corpus.read.format), corpus.read.text_field,
      corpus.read.no_header, text.encoding, text.keep_line_ends);
  add(corpus.preferences, corpus.pairs_are_chats, settings.val_each, corpus.read.records,
      corpus.chat_fields.reply, corpus.chat_fields.prompt.size());
  if (tokenizer != nullptr && corpus.chat) add(tokenizer->vocabulary().chat_template);
  for (const std::string& field : corpus.chat_fields.prompt) add(field);
  for (const Input& input : inputs)
    add(Path(input.name).filename().string(), input.bytes, input.version, input.is_val, input.source);
  return job.hex();
}

// A pipe cannot be read twice, so its contents are kept in `folder`.
void keep_streams(std::vector<Input>& inputs, const Path& folder) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    Input& input = inputs[index];
    if (!input.is_stream) continue;
    ByteStream source = ByteStream::open(input.fetch(), input.name);
    File copy(folder / fmt::format("input-{}", index), File::Mode::create);
    for (std::string block; source.append_to(block, kMiB) > 0; block.clear()) copy.write(block);
    input.fetch = [path = copy.path()] { return path; };
    input.bytes = copy.size();
    input.is_stream = false;
  }
}

std::shared_ptr<const Tokenizer> learn_or_recall_tokenizer(const PrepareSettings& settings,
                                                           std::vector<Input>& inputs,
                                                           const UnfinishedFolder& folder) {
  if (folder.earlier_progress()) return load_tokenizer(folder.path().string());
  keep_streams(inputs, folder.path());
  // Merges are learnt from the training files alone. But `chars` must cover both splits, and then a count of
  // tokens does not tell how far to read.
  const auto training = std::ranges::find(inputs, false, &Input::is_val);
  auto tokenizer = settings.tokenizer == "chars" && training != inputs.begin()
                       ? learn_tokenizer(settings.tokenizer, inputs, settings.corpus, std::nullopt)
                       : learn_tokenizer(settings.tokenizer, {training, inputs.end()}, settings.corpus,
                                         settings.max_tokens);
  tokenizer->save(folder.path());
  return tokenizer;
}

Manifest publish(const PrepareSettings& settings, const Tokenizer& tokenizer, PrepareOutput& output) {
  const std::vector<TokenRange>& val = output.progress.val_ranges.value();
  Manifest manifest{.is_chat = settings.corpus.chat,
                    .has_pairs = settings.corpus.preferences,
                    .tokenizer = tokenizer.identity(),
                    .vocab_size = tokenizer.vocab_size(),
                    .end_of_text = tokenizer.end_of_text(),
                    .documents = output.progress.documents,
                    .shards = output.tokens.publish(val),
                    .marks = output.marks.publish(val)};
  tokenizer.save(settings.out);
  write_manifest(settings.out, manifest);
  return manifest;
}

// Learning a tokenizer reads the inputs a second time, and what is said of them should be said once.
class WithoutRepeats final : public EventSink {
 public:
  void on_message(Severity severity, std::string_view text) override {
    const std::scoped_lock lock(mutex_);
    if (said_.emplace(text).second) client_.on_message(severity, text);
  }
  std::unique_ptr<ProgressView> on_progress(const ProgressStart& start) override {
    return client_.on_progress(start);
  }
  std::string spell(std::string_view name, std::string_view value) const override {
    return client_.spell(name, value);
  }

 private:
  EventSink& client_ = current_sink();
  std::mutex mutex_;
  std::set<std::string> said_;
};

PrepareResult prepare_checked(const PrepareSettings& settings) {
  const Path out = settings.out;
  const bool is_learnt = is_learnt_tokenizer(settings.tokenizer);
  UnfinishedFolder::require_usable(out);
  std::vector<Input> inputs =
      arrange_inputs(settings, {.downloads = out / kUnfinishedFolder / "downloads", .excluded = out});
  std::shared_ptr<const Tokenizer> tokenizer = is_learnt ? nullptr : load_tokenizer(settings.tokenizer);
  if (tokenizer && settings.corpus.chat) tokenizer = ready_for_chat(tokenizer, settings.chat_template);

  UnfinishedFolder folder(out, job_of(settings, inputs, tokenizer.get()));
  if (const auto& earlier = folder.earlier_progress())
    notice("continuing the unfinished {} after {} tokens", settings.out,
           format_count(earlier->tokens.tokens));
  const Stopwatch clock;
  std::optional<PrepareOutput> output;
  try {
    if (is_learnt) tokenizer = learn_or_recall_tokenizer(settings, inputs, folder);
    if (is_learnt && settings.corpus.chat) tokenizer = ready_for_chat(tokenizer, settings.chat_template);
    output.emplace(settings, folder, tokenizer->vocab_size());
    if (!output->progress.val_ranges) {
      encode_corpus(settings, inputs, *tokenizer, *output);
      output->progress.val_ranges = choose_val_ranges(settings, inputs, *tokenizer, *output);
      output->save();
    }
  } catch (const InputError&) {
    if (clock.seconds() < kSecondsWorthKeeping) folder.give_up_progress();
    throw;
  }
  Manifest manifest = publish(settings, *tokenizer, *output);
  folder.remove();
  return report_prepared(settings, inputs, *tokenizer, std::move(manifest), std::move(output->progress.log));
}

}  // namespace

PrepareResult prepare(const PrepareSettings& settings) {
  WithoutRepeats sink;
  const EventScope scope(is_learnt_tokenizer(settings.tokenizer) ? sink : current_sink());
  return prepare_checked(settings.checked());
}

}  // namespace gptsmith
