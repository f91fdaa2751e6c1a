#include "report/start_record.h"

#include <fmt/chrono.h>

#include <nlohmann/json.hpp>

#include "checkpoint/run_folder.h"
#include "checkpoint/run_log.h"
#include "io/files.h"
#include "io/json.h"

namespace gptsmith {
namespace {

constexpr int64_t kStartsVersion = 1;

StartRecord record_from(const JsonValue& json) {
  json.format_version(kStartsVersion);
  StartRecord record{.time = json["time"].text(),
                     .step = json["step"].integer(),
                     .program = json["program"].text(),
                     .data_identity = json["data_identity"].text(),
                     .hardware = json["hardware"].text(),
                     .ranks = json["ranks"].integer(),
                     .parameters = json["parameters"].integer(),
                     .vocab = json["vocab"].integer()};
  if (json.has("tokenizer")) record.tokenizer = json["tokenizer"].text();
  record.validates_on_fineweb_edu = json.has("fineweb_edu") && json["fineweb_edu"].boolean();
  for (const JsonValue& word : json["command"].elements()) record.command.push_back(word.text());
  for (const auto& [part, bytes] : json["memory"].members())
    record.memory.emplace_back(part, bytes.integer(0, int64_t{1} << 56));
  return record;
}

}  // namespace

void append_start_record(const Path& run, StartRecord record) {
  record.time = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)));
  Json memory = Json::object();
  for (const auto& [part, bytes] : record.memory) memory[part] = bytes;
  const Json line = {{"version", kStartsVersion},
                     {"time", record.time},
                     {"step", record.step},
                     {"program", record.program},
                     {"command", record.command},
                     {"data_identity", record.data_identity},
                     {"hardware", record.hardware},
                     {"ranks", record.ranks},
                     {"parameters", record.parameters},
                     {"vocab", record.vocab},
                     {"memory", memory},
                     {"tokenizer", record.tokenizer},
                     {"fineweb_edu", record.validates_on_fineweb_edu}};
  File file(run / kStartsFile, File::Mode::append);
  char last = '\n';
  if (file.size() > 0) file.read_at(file.size() - 1, &last, 1);
  file.write((last == '\n' ? "" : "\n") + json_text(line) + '\n');
}

std::vector<StartRecord> read_start_records(const Path& run) {
  std::vector<StartRecord> records;
  read_lines(run / kStartsFile, kMaxLogLineBytes, [&](const std::string& line) {
    try {
      records.push_back(record_from(JsonValue::parse(line, (run / kStartsFile).string())));
    } catch (const NewerFormatError&) {
      throw;
    } catch (const InputError&) {
      return;
    }
  });
  return records;
}

}  // namespace gptsmith
