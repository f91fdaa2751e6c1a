// Files of records: JSONL, JSON, CSV, TSV and Parquet.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/error.h"
#include "corpus/inputs.h"
#include "corpus/readers/fields.h"
#include "io/json.h"
#include "io/text_stream.h"

namespace gptsmith {

struct ReadOptions {
  InputFormat format = InputFormat::automatic;
  TextOptions text;
  std::string text_field;  // Empty: `text` in any letter case, or the only field that holds text.
  std::string records;     // The path of the list of records inside a JSON file.
  bool no_header = false;  // A table's first row is data, whatever it looks like.
  // Whole records are wanted. A file of no known extension is then not taken for plain text, and a list of
  // messages is one record.
  bool wants_records = false;

  void declare(SettingTable& table);  // All but `text` and `wants_records`.
};

// Calls `visit` with each record of `name` (as for expand_inputs) until it returns false. `where` is such as
// "items.jsonl, line 7". A CSV file's cells are all strings.
void for_each_record_value(
    const std::string& name, ReadOptions options,
    const std::function<bool(const RecordValue& record, const std::string& where)>& visit);
// The same, with values whose own errors name that place.
void for_each_record(const std::string& name,
                     const std::function<bool(const JsonValue& record, const std::string& where)>& visit,
                     const TextOptions& text = {});

// One record cannot be used. The reader can go on to the next.
class BadRecord : public InputError {
 public:
  using InputError::InputError;
};

class RecordReader {
 public:
  virtual ~RecordReader() = default;

  // Reuses the memory of `record`. False at the end. May throw BadRecord.
  virtual bool next(Record& record) = 0;

  // For a format that declares its fields. After select(), before next(), each record is that field's text.
  virtual std::optional<std::vector<Field>> declared_fields() const { return std::nullopt; }
  virtual void select(const std::string& /*field*/) {}

  virtual const std::string& name() const = 0;
  virtual std::string where(int64_t line) const { return fmt::format("{}, line {}", name(), line); }
  virtual int64_t stored_bytes_read() const = 0;

  std::set<std::string> unread_fields;  // Those of the file that are in no record.
};

// Exactly one pointer is set.
struct OpenInput {
  InputFormat format = InputFormat::text;
  std::unique_ptr<TextStream> text;
  std::unique_ptr<RecordReader> records;
};

// Throws NotTextError for a binary file. If the input was not named, that is a notice and neither is set.
OpenInput open_input(const Input& input, const ReadOptions& options);

// What the extension says, behind that of any compression.
InputFormat format_by_extension(const std::string& name);

std::unique_ptr<RecordReader> read_json_records(TextStream text, const ReadOptions& options);
std::unique_ptr<RecordReader> read_csv_records(TextStream text, const ReadOptions& options);
std::unique_ptr<RecordReader> read_parquet_records(const Path& path, const std::string& name,
                                                   bool replace_invalid);
// Why Parquet cannot be read on this machine, if it cannot.
std::optional<std::string> parquet_obstacle();

}  // namespace gptsmith
