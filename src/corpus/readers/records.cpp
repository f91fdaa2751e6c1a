#include "corpus/readers/records.h"

#include <utility>

#include "core/events.h"
#include "corpus/readers/string_helpers.h"

namespace gptsmith {
namespace {

// Source code and prose can start with a bracket too, so only a name with no extension is judged by this.
bool starts_like_json(std::string_view start) {
  std::string marks;
  for (const char byte : start) {
    const bool is_mark = byte > ' ' && byte <= '~';  // This passes over a byte-order mark and UTF-16's zeros.
    if (is_mark && marks.size() < 4) marks += byte;
  }
  return marks.starts_with("{\"") || marks.starts_with("[{\"") || marks == "[[{\"";
}

InputFormat format_of(const std::string& name, std::string_view start, const ReadOptions& options) {
  if (options.format != InputFormat::automatic) return options.format;
  if (start.starts_with("PAR1\x15")) return InputFormat::parquet;
  const InputFormat named = format_by_extension(name);
  const bool wants_records = options.wants_records || !options.text_field.empty() || !options.records.empty();
  if (named != InputFormat::automatic && (named != InputFormat::text || !wants_records)) return named;
  if ((wants_records || !Path(name).has_extension()) && starts_like_json(start)) return InputFormat::json;
  return wants_records && !Path(name).has_extension() ? InputFormat::csv : InputFormat::text;
}

}  // namespace

InputFormat format_by_extension(const std::string& name) {
  Path path = lower_case(name);
  for (const char* packed : {".gz", ".gzip", ".zst", ".zstd"})
    if (path.extension() == packed) path = path.stem();
  const Path extension = path.extension();
  for (const char* json : {".jsonl", ".ndjson", ".jl", ".json"})
    if (extension == json) return InputFormat::json;
  if (extension == ".csv" || extension == ".tsv") return InputFormat::csv;
  if (extension == ".parquet") return InputFormat::parquet;
  return extension == ".txt" || extension == ".md" ? InputFormat::text : InputFormat::automatic;
}

void ReadOptions::declare(SettingTable& table) {
  table.choice("format", format, {"auto", "text", "json", "csv", "parquet"},
               "json covers JSONL, and csv TSV; auto goes by each file's extension");
  table
      .text("text-field", text_field,
            "The field or column with the text (default: text, or the only one that holds text)")
      .shown_as("NAME");
  table.text("records", records, "The list of records inside a JSON file, such as data or data.rows")
      .shown_as("PATH");
  table.toggle("no-header", no_header, "A CSV file has no header; its columns are 1, 2 and so on");
}

OpenInput open_input(const Input& input, const ReadOptions& options) {
  const Path path = input.fetch();
  ByteStream bytes = ByteStream::open(path, input.name);
  const InputFormat format = format_of(input.name, bytes.peek(256), options);
  const bool looks_like_json = bytes.peek(256).starts_with("{\"");
  if (format == InputFormat::parquet) {
    if (input.is_stream)
      throw InputError("{} is Parquet, which cannot be read from a pipe. Name the file", input.name);
    return {.format = format,
            .records = read_parquet_records(path, input.name, options.text.replace_invalid)};
  }
  try {
    TextStream text(std::move(bytes), options.text);
    if (format == InputFormat::json)
      return {.format = format, .records = read_json_records(std::move(text), options)};
    if (format == InputFormat::csv)
      return {.format = format, .records = read_csv_records(std::move(text), options)};
    if (looks_like_json && options.format == InputFormat::automatic)
      warn("{} is read as plain text, but looks like JSON. Choose with [[format=json]] or [[format=text]]",
           input.name);
    if (!options.wants_records) return {.text = std::make_unique<TextStream>(std::move(text))};
    throw NotTextError(
        "{} is read as plain text. If it holds JSON or CSV records, rename it or give its [[format]]",
        input.name);
  } catch (const NotTextError& error) {
    if (input.is_named) throw;
    notice("skipping a file: {}", error.what());
    return {};
  }
}

void for_each_record_value(
    const std::string& name, ReadOptions options,
    const std::function<bool(const RecordValue& record, const std::string& where)>& visit) {
  options.wants_records = true;
  const TemporaryInputs found(name);
  for (const Input& input : found.inputs) {
    const std::unique_ptr<RecordReader> records = open_input(input, options).records;
    for (Record record; records && records->next(record);) {
      const std::string where = records->where(record.line);
      if (record.omission) {
        notice("{} is left out: it is {}", where, describe(*record.omission));
      } else if (!visit(record.value, where)) {
        return;
      }
    }
  }
}

void for_each_record(const std::string& name,
                     const std::function<bool(const JsonValue& record, const std::string& where)>& visit,
                     const TextOptions& text) {
  for_each_record_value(name, {.text = text}, [&](const RecordValue& record, const std::string& where) {
    return visit(JsonValue::parse(record.json(), where), where);
  });
}

}  // namespace gptsmith
