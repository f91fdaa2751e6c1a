// All the inputs of `prepare`, as a sequence of batches that depends only on their contents.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "corpus/conversations.h"
#include "corpus/document_cutter.h"
#include "corpus/readers/records.h"

namespace gptsmith {

struct CorpusOptions {
  ReadOptions read;
  std::string separator;
  bool chat = false;
  bool preferences = false;  // With `chat`. Each record then gives two conversations: chosen, and rejected.
  bool pairs_are_chats = false;  // Even those that are strings.
  ChatFields chat_fields;
  bool skip_bad_records = false;
  // Otherwise the user has only the settings of `read`, and advice keeps to those.
  bool is_for_prepare = true;
};

struct CorpusBatch {
  int64_t input = 0;   // A batch comes from one input.
  int64_t number = 0;  // Within it.
  DocumentBatch documents;
  std::vector<Conversation> conversations;
  std::vector<std::string> places;  // Of the conversations, for errors.
  ReadingLog log;
  int64_t stored_bytes = 0;  // How much further the input has been read.
};

class CorpusReader {
 public:
  // `inputs` must outlive this. Long documents are cut where that tokenizer allows, or else GPT-2's.
  CorpusReader(std::span<const Input> inputs, CorpusOptions options, int64_t first_input = 0,
               const Tokenizer* tokenizer = nullptr);

  // Reuses the memory of `batch`. False at the end.
  bool next(CorpusBatch& batch);

 private:
  // Each is false when the input has no more.
  bool read_text(CorpusBatch& batch);
  bool read_record(CorpusBatch& batch);
  bool read_record_text(CorpusBatch& batch);
  bool read_record_conversation(CorpusBatch& batch);
  bool next_record(ReadingLog& log);

  bool choose_field(ReadingLog& log);
  std::string_view text_of_record(ReadingLog& log);
  void refuse_or_skip(const BadRecord& error, ReadingLog& log);
  FieldQuestion question(std::vector<Field> fields) const;

  std::span<const Input> inputs_;
  CorpusOptions options_;
  DocumentCutter cutter_;
  int64_t input_;
  int64_t bad_records_ = 0;
  size_t conversation_bytes_ = 0;  // In the batch being read.

  struct Current {
    OpenInput open;
    int64_t batches = 0;
    int64_t stored_bytes = 0;
    Record record;
    std::deque<Record> sample;         // Read ahead, to choose the field.
    std::optional<std::string> field;  // With the text.
    std::string_view long_text;        // What is left of it, in a record that takes several batches.
    size_t logged_shape = 0;           // Of the last record whose fields were logged.
    bool has_conversation = false;
  };
  std::optional<Current> current_;
};

// Calls visit(text, starts_document) with the documents of `name` (as for expand_inputs), read and announced
// as `prepare` would, until it returns false. A long one comes in parts that can be encoded on their own.
// Returns whether the documents are records, or more than one.
bool read_documents(const std::string& name, const ReadOptions& options, const GivenSettings& given,
                    const Tokenizer& tokenizer, const std::function<bool(std::string_view, bool)>& visit);

}  // namespace gptsmith
