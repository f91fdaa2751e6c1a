#include "corpus/corpus_encoding.h"

#include <algorithm>
#include <utility>

#include "core/progress.h"
#include "core/stopwatch.h"
#include "corpus/ordered_pipeline.h"
#include "corpus/pair_encoding.h"
#include "platform/machine.h"
#include "text/encoder.h"
#include "text/surprises.h"

namespace gptsmith {
namespace {

// One thread at a time reads, so more than this would only add memory.
constexpr int64_t kMostEncodingThreads = 16;

// Progress is saved as often as this, but never for more than a twentieth of the time.
constexpr double kShortestSaveInterval = 0.25;
constexpr double kWorkPerSave = 20;

struct EncodedBatch {
  std::vector<Token> tokens;
  std::vector<Token> marks;    // For conversations.
  std::vector<size_t> starts;  // Of documents.

  // Conversations stay whole.
  void shorten(size_t most) {
    if (tokens.size() <= most) return;
    while (!marks.empty() && marks[most] != kConversationStart) --most;
    tokens.resize(most);
    marks.resize(std::min(marks.size(), most));
    std::erase_if(starts, [&](size_t start) { return start >= most; });
  }
};

// Leaves the marks of those tokens that reach into a scored part. The token that ends the turn keeps its
// mark.
void unscore_between_parts(const Turn& turn, const EncodedTurn& encoded, const Tokenizer& tokenizer,
                           std::span<Token> marks) {
  auto part = turn.scored_bytes->begin();
  int64_t at = -encoded.content_offset;  // In the content.
  for (size_t index = 0; index < encoded.content_end; ++index) {
    while (part != turn.scored_bytes->end() && std::cmp_less_equal(part->second, at)) ++part;
    at += std::ssize(tokenizer.token_bytes(encoded.tokens[index]));
    if (part == turn.scored_bytes->end() || std::cmp_greater_equal(part->first, at)) marks[index] = kUnscored;
  }
}

// Encodes one thread's batches.
class BatchEncoder {
 public:
  BatchEncoder(const Tokenizer& tokenizer, bool has_pairs)
      : tokenizer_(tokenizer), has_pairs_(has_pairs), encoder_(tokenizer) {
    const Vocabulary& vocabulary = tokenizer.vocabulary();
    if (vocabulary.end_of_text) document_start_.push_back(*vocabulary.end_of_text);
    if (vocabulary.start_of_text && vocabulary.start_of_text != vocabulary.end_of_text)
      document_start_.push_back(*vocabulary.start_of_text);
  }

  void encode(const CorpusBatch& batch, EncodedBatch& out) {
    out.tokens.clear();
    out.marks.clear();
    out.starts.clear();
    batch.documents.for_each_part([&](std::string_view text, bool starts_document) {
      if (starts_document) {
        out.starts.push_back(out.tokens.size());
        out.tokens.insert(out.tokens.end(), document_start_.begin(), document_start_.end());
      }
      encoder_.append(text, out.tokens);
    });
    if (!batch.conversations.empty() && !chat_) chat_.emplace(tokenizer_);
    for (size_t i = 0; i < batch.conversations.size(); i += has_pairs_ ? 2 : 1) {
      if (has_pairs_) {
        encode_pair(std::span(batch.conversations).subspan(i, 2), out);
      } else {
        encode(batch.conversations[i], out);
      }
    }
  }

 private:
  void encode_pair(std::span<const Conversation> sides, EncodedBatch& out) const {
    out.starts.push_back(out.tokens.size());
    for (Token start = kConversationStart;
         const auto& [tokens, reply_start] : encode_sides(sides, tokenizer_, *chat_)) {
      out.marks.push_back(std::exchange(start, kRejectedStart));
      out.marks.resize(out.tokens.size() + reply_start, kUnscored);
      out.tokens.insert(out.tokens.end(), tokens.begin(), tokens.end());
      out.marks.resize(out.tokens.size(), kScored);
    }
  }

  void encode(const Conversation& conversation, EncodedBatch& out) const {
    const size_t start = out.starts.emplace_back(out.tokens.size());
    const auto add = [&](std::span<const Token> tokens) {
      out.tokens.insert(out.tokens.end(), tokens.begin(), tokens.end());
      out.marks.resize(out.tokens.size(), kUnscored);
      return std::span(out.marks).last(tokens.size());
    };
    // Bare text starts as a document does.
    const Token bare_start = document_start_.empty() ? chat_->end_of_turn() : document_start_.back();
    add(conversation[0].is_bare ? std::vector{bare_start} : chat_->opening(conversation[0].role));
    const auto places =
        ChatTemplate::places_in(std::vector<Message>(conversation.begin(), conversation.end()));
    for (size_t i = 0; i < conversation.size(); ++i) {
      const Turn& turn = conversation[i];
      if (turn.is_bare) {
        std::ranges::fill(add(tokenizer_.encode(turn.content)), turn.is_example ? kScored : kUnscored);
        continue;
      }
      const EncodedTurn encoded = chat_->turn(turn, places[i]);
      const std::span<Token> marks = add(encoded.tokens);
      if (turn.is_example)
        std::ranges::fill(marks.first(encoded.content_end + 1).subspan(encoded.content_first), kScored);
      if (turn.scored_bytes) unscore_between_parts(turn, encoded, tokenizer_, marks);
    }
    out.marks[start] = kConversationStart;
  }

  const Tokenizer& tokenizer_;
  bool has_pairs_;
  Encoder encoder_;
  std::vector<Token> document_start_;
  std::optional<ChatTemplate> chat_;
};

void remark_on_surprises(std::string_view text, const std::string& where, const Tokenizer& tokenizer,
                         bool may_divide, ReadingLog& log) {
  const std::optional<Token> end_id = tokenizer.end_of_text();
  for (const auto& [subject, description] : surprises_in(text, tokenizer)) {
    if (log.has_remark(subject)) continue;
    const bool divides =
        may_divide && (subject == kEndOfText || (end_id && subject == tokenizer.token_bytes(*end_id)));
    log.remark(
        subject,
        fmt::format("{} {}{}", where, description,
                    divides ? compose(". If it divides documents, pass [[separator='{}']]", subject) : ""),
        divides && text.find(subject) != text.rfind(subject) ? Severity::warning : Severity::notice);
  }
}

// Folds a batch into the checksum of its input's earlier batches.
std::string chained_checksum(const std::string& before, const CorpusBatch& batch) {
  Checksum checksum;
  if (batch.number > 0) checksum.add(before);
  checksum.add(batch.documents.text);
  checksum.add(batch.documents.starts.data(), std::ssize(batch.documents.starts) * int64_t{sizeof(size_t)});
  for (const Conversation& conversation : batch.conversations)
    for (const Message& message : conversation) checksum.add(message.content);
  return checksum.hex();
}

// What the threads share. Its reading half and its writing half are each used by one thread at a time.
class EncodingPass {
 public:
  EncodingPass(const PrepareSettings& settings, std::span<const Input> inputs, const Tokenizer& tokenizer,
               PrepareOutput& output)
      : settings_(&settings),
        inputs_(inputs),
        output_(&output),
        reader_(inputs, settings.corpus, output.progress.input, &tokenizer),
        bar_("preparing", stored_bytes_of(inputs), Progress::Unit::bytes, pass_written_batches()) {}

  bool read(CorpusBatch& batch) { return reader_.next(batch); }

  // False once there are enough tokens.
  bool write(const CorpusBatch& batch, EncodedBatch& encoded) {
    PrepareProgress& progress = output_->progress;
    const Input& input = inputs_[batch.input];
    const int64_t written = output_->tokens.state().tokens;
    progress.source_starts.resize(input.source + 1, written);
    // The validation files come first, and must leave room for the others.
    const int64_t most = settings_->max_tokens.value_or(INT64_MAX);
    const auto room = static_cast<size_t>((input.is_val ? std::max<int64_t>(1, most / 10) : most) - written);
    const bool is_last = !input.is_val && encoded.tokens.size() >= room;
    encoded.shorten(room);
    output_->tokens.append(encoded.tokens);
    output_->marks.append(encoded.marks);

    progress.input = batch.input;
    progress.batch = batch.number;
    progress.input_checksum = chained_checksum(progress.input_checksum, batch);
    progress.documents += std::ssize(encoded.starts);
    progress.log.absorb(batch.log, settings_->corpus.chat);
    bar_.advance(batch.stored_bytes);
    if (!is_last && clock_.seconds() > next_save_) save();
    return !is_last;
  }

 private:
  // No input can be entered in the middle (think of gzip, or a pipe), so the interrupted one is read again up
  // to where it stopped. Returns the stored bytes that are done.
  int64_t pass_written_batches() {
    const PrepareProgress& progress = output_->progress;
    int64_t bytes = stored_bytes_of(inputs_.first(progress.input));
    std::string checksum;
    CorpusBatch batch;
    for (int64_t number = 0; number <= progress.batch && reader_.next(batch); ++number) {
      checksum = chained_checksum(checksum, batch);
      bytes += batch.stored_bytes;
    }
    if (checksum != progress.input_checksum) {
      throw InputError("{} is not as it was when `prepare` was interrupted. Delete {} to start again",
                       inputs_[progress.input].name, settings_->out);
    }
    return bytes;
  }

  void save() {
    const Stopwatch saving;
    output_->save();
    next_save_ = clock_.seconds() + std::max(kShortestSaveInterval, kWorkPerSave * saving.seconds());
  }

  const PrepareSettings* settings_;
  std::span<const Input> inputs_;
  PrepareOutput* output_;
  CorpusReader reader_;
  Progress bar_;
  Stopwatch clock_;
  double next_save_ = kShortestSaveInterval;
};

}  // namespace

PrepareOutput::PrepareOutput(const PrepareSettings& settings, UnfinishedFolder& folder, int64_t vocab_size)
    : progress(folder.earlier_progress().value_or(PrepareProgress{})),
      tokens({settings.out, "", settings.shard_tokens,
              settings.corpus.chat ? 0 : settings.val_first.value_or(0), id_bytes_for(vocab_size)},
             progress.tokens),
      marks({settings.out, "marks_", settings.shard_tokens}, progress.marks),
      folder_(&folder) {}

void PrepareOutput::save() {
  tokens.sync();
  marks.sync();
  progress.tokens = tokens.state();
  progress.marks = marks.state();
  folder_->save(progress);
}

void encode_corpus(const PrepareSettings& settings, std::span<const Input> inputs, const Tokenizer& tokenizer,
                   PrepareOutput& output) {
  struct Work {
    CorpusBatch batch;
    EncodedBatch encoded;
  };
  const auto threads =
      static_cast<int>(std::min(settings.threads.value_or(available_cores()), kMostEncodingThreads));
  std::vector<std::unique_ptr<BatchEncoder>> encoders(
      threads);  // Each is made by its thread, if that gets work.
  const auto encode = [&](Work& work, int thread) {
    if (!encoders[thread])
      encoders[thread] = std::make_unique<BatchEncoder>(tokenizer, settings.corpus.preferences);
    CorpusBatch& batch = work.batch;
    remark_on_surprises(batch.documents.text, inputs[batch.input].name, tokenizer, true, batch.log);
    for (size_t i = 0; i < batch.conversations.size(); ++i)
      for (const Turn& turn : batch.conversations[i])
        remark_on_surprises(turn.content, batch.places[i], tokenizer, false, batch.log);
    try {
      encoders[thread]->encode(work.batch, work.encoded);
    } catch (const InputError& error) {
      const std::vector<std::string>& places = work.batch.places;
      const size_t begun = work.encoded.starts.size() * (settings.corpus.preferences ? 2 : 1);
      const bool has_place = begun > 0 && !places.empty();
      throw InputError("{}: {}", has_place ? places[begun - 1] : inputs[work.batch.input].name, error.what());
    }
  };
  EncodingPass pass(settings, inputs, tokenizer, output);
  OrderedPipeline<Work>(threads).run([&](Work& work) { return pass.read(work.batch); }, encode,
                                     [&](Work& work) { return pass.write(work.batch, work.encoded); });
}

}  // namespace gptsmith
