#include "corpus/corpus_reader.h"

#include <utility>

#include "core/events.h"

namespace gptsmith {
namespace {

// A few milliseconds of work, so that threads seldom wait for one another.
constexpr size_t kBatchBytes = 750 * kKiB;
constexpr size_t kLongTextPart = 128 * kKiB;
constexpr size_t kSampledJsonRecords = 51;
constexpr int64_t kReportedBadRecords = 5;

// Equal for records whose fields have the same names.
size_t shape_of_record(const RecordValue& value) {
  size_t shape = 1;
  for (const RecordValue& item : value.items) {
    for (const char byte : item.key) shape = shape * 131 + static_cast<uint8_t>(byte);
    shape = shape * 8191 + (item.is_object() ? shape_of_record(item) : 0);
  }
  return shape;
}

size_t text_bytes_of(const RecordValue& value) {
  size_t bytes = value.text.size() + 1;
  for (const RecordValue& item : value.items) bytes += text_bytes_of(item);
  return bytes;
}

}  // namespace

CorpusReader::CorpusReader(std::span<const Input> inputs, CorpusOptions options, int64_t first_input,
                           const Tokenizer* tokenizer)
    : inputs_(inputs),
      options_(std::move(options)),
      cutter_(options_.separator, tokenizer),
      input_(first_input) {
  options_.read.wants_records = options_.chat;
  // It helps to find a table's header.
  if (options_.chat) options_.read.text_field = options_.chat_fields.reply;
}

bool CorpusReader::next(CorpusBatch& batch) {
  while (!current_) {
    if (input_ == std::ssize(inputs_)) return false;
    OpenInput open = open_input(inputs_[input_], options_.read);
    if (open.text || open.records) {
      current_ = Current{std::move(open)};
    } else {
      ++input_;
    }
  }
  batch = {.input = input_, .number = current_->batches++, .documents = {std::move(batch.documents.text)}};
  batch.documents.text.clear();
  conversation_bytes_ = 0;

  const OpenInput& open = current_->open;
  bool has_more = true;
  while (has_more && batch.documents.text.size() + conversation_bytes_ < kBatchBytes)
    has_more = open.text ? read_text(batch) : read_record(batch);

  const int64_t stored_bytes = open.text ? open.text->stored_bytes_read() : open.records->stored_bytes_read();
  batch.stored_bytes = stored_bytes - std::exchange(current_->stored_bytes, stored_bytes);
  batch.log.add_format(open.format);
  if (open.records)
    for (const std::string& field : open.records->unread_fields) batch.log.add_unread_field(field);
  if (!has_more) {
    current_.reset();
    ++input_;
  }
  return true;
}

bool CorpusReader::read_text(CorpusBatch& batch) {
  const bool has_more = current_->open.text->append_to(cutter_.pending());
  if (has_more) {
    cutter_.cut(batch.documents);
  } else {
    cutter_.end_document(batch.documents);
  }
  return has_more;
}

bool CorpusReader::read_record(CorpusBatch& batch) {
  try {
    return options_.chat ? read_record_conversation(batch) : read_record_text(batch);
  } catch (const BadRecord& error) {
    refuse_or_skip(error, batch.log);
    return true;
  }
}

void CorpusReader::refuse_or_skip(const BadRecord& error, ReadingLog& log) {
  if (!options_.is_for_prepare) throw InputError("{}", error.what());
  if (!options_.skip_bad_records) throw InputError("{}. Mend it, or pass [[skip-bad-records]]", error.what());
  if (++bad_records_ <= kReportedBadRecords)
    log.remark(error.what(), fmt::format("skipping a record: {}", error.what()), Severity::warning);
  log.leave_out(Omission::bad, [&] { return current_->open.records->where(current_->record.line); });
}

bool CorpusReader::next_record(ReadingLog& log) {
  RecordReader& records = *current_->open.records;
  Record& record = current_->record;
  if (current_->field && !current_->sample.empty()) {
    record = std::move(current_->sample.front());
    current_->sample.pop_front();
    return true;
  }
  while (records.next(record)) {
    if (!record.omission) return true;
    log.leave_out(*record.omission, [&] { return records.where(record.line); });
  }
  return false;
}

FieldQuestion CorpusReader::question(std::vector<Field> fields) const {
  return {.fields = std::move(fields),
          .file = inputs_[input_].name,
          .format = current_->open.format,
          .records = options_.read.records,
          .offers_chat = options_.is_for_prepare};
}

// False if there are no records.
bool CorpusReader::choose_field(ReadingLog& log) {
  RecordReader& records = *current_->open.records;
  std::optional<std::vector<Field>> fields = records.declared_fields();
  if (!fields) {
    // The first record may lack a field, or hold null in it.
    const bool is_table = current_->open.format == InputFormat::csv;
    std::vector<Record> sample;
    for (size_t bytes = 0; sample.size() < (is_table ? kSampledRows : kSampledJsonRecords) &&
                           bytes < (is_table ? kMiB : kLongTextPart);) {
      try {
        if (!next_record(log)) break;
        const RecordValue& value = current_->record.value;
        if (!value.is_object() && !value.is_text() && !value.is_message_list())
          throw BadRecord("{} holds {:.40}, not a record", records.where(current_->record.line),
                          value.json());
        bytes += text_bytes_of(sample.emplace_back(std::exchange(current_->record, {})).value);
      } catch (const BadRecord& error) {
        refuse_or_skip(error, log);
      }
    }
    if (sample.empty()) return false;
    fields = survey_fields(sample, current_->open.format);
    current_->sample.assign(std::make_move_iterator(sample.begin()), std::make_move_iterator(sample.end()));
  }
  const std::string& field =
      current_->field.emplace(choose_text_field(question(std::move(*fields)), options_.read.text_field, log));
  records.select(field);
  if (current_->sample.empty()) log.add_read_field(field);
  return true;
}

std::string_view CorpusReader::text_of_record(ReadingLog& log) {
  const RecordValue& record = current_->record.value;
  if (!current_->record.borrowed_text.empty()) return current_->record.borrowed_text;
  if (record.is_text()) return record.text;
  const auto where = [&] { return current_->open.records->where(current_->record.line); };
  if (!record.is_object()) throw BadRecord("{} holds {:.40}, not a record", where(), record.json());
  const RecordValue* value = record.find(*current_->field);
  if (value == nullptr) throw BadRecord("{} has no field \"{}\"", where(), *current_->field);
  if (!value->is_text() && !value->is_null())
    throw BadRecord("{}: \"{}\" holds {:.40}, not text", where(), *current_->field, value->json());
  if (const size_t shape = shape_of_record(record); shape != std::exchange(current_->logged_shape, shape))
    log.add_fields(record, {&value, 1});
  return value->text;
}

bool CorpusReader::read_record_text(CorpusBatch& batch) {
  if (!current_->field && !choose_field(batch.log)) return false;
  std::string_view& text = current_->long_text;
  if (text.empty()) {
    if (!next_record(batch.log)) return false;
    text = text_of_record(batch.log);
  }
  if (text.size() > kLongTextPart) {
    size_t length = kLongTextPart;
    while ((text[length] & 0xC0) == 0x80) --length;
    cutter_.pending() += text.substr(0, length);
    text.remove_prefix(length);
    cutter_.cut(batch.documents);
    return true;
  }
  const size_t documents = batch.documents.starts.size();
  const bool was_cut = !cutter_.pending().empty();
  if (!cutter_.end_document(std::exchange(text, {}), batch.documents) &&
      documents == batch.documents.starts.size() && (!was_cut || options_.separator.empty()))
    batch.log.leave_out(Omission::no_text,
                        [&] { return current_->open.records->where(current_->record.line); });
  return true;
}

bool CorpusReader::read_record_conversation(CorpusBatch& batch) {
  if (!next_record(batch.log)) return false;
  const Record& record = current_->record;
  RecordOrigin origin{current_->open.records->where(record.line), current_->open.format};
  conversation_bytes_ += text_bytes_of(record.value) + origin.where.size();
  try {
    if (options_.preferences) {
      for (Conversation& side :
           read_pair(record.value, origin, options_.chat_fields, options_.pairs_are_chats, batch.log)) {
        if (side.empty()) continue;
        batch.conversations.push_back(std::move(side));
        batch.places.push_back(origin.where);
      }
      return true;
    }
    Conversation conversation = read_conversation(record.value, origin, options_.chat_fields, batch.log);
    current_->has_conversation = true;
    if (conversation.empty()) return true;
    batch.conversations.push_back(std::move(conversation));
    batch.places.push_back(std::move(origin.where));
    return true;
  } catch (const UnknownForm& error) {
    // If the file starts so, it is more likely of another form than damaged.
    if (current_->has_conversation || options_.preferences) throw;
    const UnknownForm advised("{}. {}", error.what(),
                              advice_for_chat(question(survey_fields({&record, 1}, InputFormat::json))));
    if (!options_.skip_bad_records) throw InputError("{}", advised.what()).about("prompt-field");
    refuse_or_skip(advised, batch.log);
    return true;
  }
}

bool read_documents(const std::string& name, const ReadOptions& options, const GivenSettings& given,
                    const Tokenizer& tokenizer, const std::function<bool(std::string_view, bool)>& visit) {
  const TemporaryInputs found(name);
  CorpusReader reader(found.inputs, {.read = options, .is_for_prepare = false}, 0, &tokenizer);
  ReadingLog log;
  bool are_records = false;
  bool wants_more = true;
  size_t documents = 0;
  for (CorpusBatch batch; wants_more && reader.next(batch); log.absorb(batch.log, false)) {
    are_records |= !batch.log.has_format(InputFormat::text);
    documents += batch.documents.starts.size();
    batch.documents.for_each_part([&](std::string_view text, bool starts_document) {
      wants_more = wants_more && visit(text, starts_document);
    });
  }
  if (wants_more || found.inputs.size() == 1) log.warn_of_idle(given, false);
  log.announce();
  return are_records || documents > 1 || (!wants_more && found.inputs.size() > 1);
}

}  // namespace gptsmith
