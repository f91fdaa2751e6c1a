#include "corpus/reading_log.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/units.h"
#include "corpus/readers/string_helpers.h"

namespace gptsmith {
namespace {

constexpr size_t kMostRemarks = 30;

constexpr std::array<std::pair<std::string_view, std::string_view>, kOmissions> kOmissionWords{{
    {"bad", "unreadable"},
    {"no_text", "without text"},
    {"no_reply", "without a reply to score"},
    {"labelled_false", "labelled false"},
    {"commented_out", "commented out"},
    {"repeated_header", "a repeat of the header"},
    {"identical", "a pair of identical replies"},
}};

bool holds_any(const RecordValue& value, std::span<const RecordValue* const> wanted) {
  return std::ranges::any_of(value.items, [&](const RecordValue& item) {
    return std::ranges::find(wanted, &item) != wanted.end() || holds_any(item, wanted);
  });
}

// What to say of an unread field whose name suggests that it matters, or nothing. Plain text often comes with
// labels and scores that are only about it, so fewer names are suspect there.
std::string suspicion_of(const std::string& field, bool is_chat) {
  const std::string name = lower_case(field.substr(field.rfind('.') + 1));
  const auto has = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words,
                               [&](std::string_view word) { return name.find(word) != std::string::npos; });
  };
  if (name.ends_with("_id") || has({"reject", "non_preferred"})) return "";
  if (has({"mask", "weight", "loss"}) || name.starts_with("train") ||
      (is_chat && has({"label", "score", "rating", "reward", "correct"})))
    return "If it is a mask, a weight or a label, it has no effect: remove what should not be trained on";
  if (!is_chat) return "";
  if (has({"tool", "function", "image", "audio", "video", "reasoning", "thinking"}))
    return "The model sees only the text of the messages";
  if (has({"prompt", "system", "instruct", "question", "query", "context", "input", "passage", "article",
           "document", "choices", "options", "history", "persona"}))
    return compose("If it is part of the prompt, name each part with [[prompt-field]]");
  if (has({"chosen", "answer", "response", "output", "completion", "solution", "explanation"}))
    return compose("If it is the reply, name it with [[reply-field]]");
  return "";
}

}  // namespace

std::string_view name_of(Omission reason) { return kOmissionWords[static_cast<size_t>(reason)].first; }
std::string_view describe(Omission reason) { return kOmissionWords[static_cast<size_t>(reason)].second; }

std::string listed_names(const std::vector<std::string>& names) {
  constexpr size_t kMostListed = 20;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMostListed); ++i)
    text += fmt::format("{}\"{:.60}\"", i > 0 ? ", " : "", names[i]);
  return names.size() > kMostListed ? fmt::format("{} and {} more", text, names.size() - kMostListed) : text;
}

void ReadingLog::add_field(std::string_view name, int use) {
  if (const auto known = fields_.find(name); known != fields_.end()) {
    known->second |= use;
  } else if (fields_.size() < kMostFields || use == kRead) {
    fields_.emplace(name, use);
  }
}

void ReadingLog::add_fields(const RecordValue& record, std::span<const RecordValue* const> read,
                            const std::string& prefix) {
  for (const RecordValue& item : record.items) {
    const std::string name =
        prefix + (record.is_list() ? std::to_string(&item - record.items.data()) : item.key);
    if (std::ranges::find(read, &item) != read.end()) {
      add_read_field(name);
    } else if (holds_any(item, read)) {
      add_fields(item, read, name + '.');
    } else {
      add_unread_field(name, !item.is_blank());
    }
  }
}

void ReadingLog::remark(std::string topic, std::string text, Severity severity) {
  if (remarks_.size() < kMostRemarks) remarks_.try_emplace(std::move(topic), severity, std::move(text));
}

void ReadingLog::absorb(const ReadingLog& batch, bool is_chat) {
  formats_ |= batch.formats_;
  for (size_t reason = 0; reason < kOmissions; ++reason) {
    if (left_out_[reason].count == 0) left_out_[reason].first = batch.left_out_[reason].first;
    left_out_[reason].count += batch.left_out_[reason].count;
  }
  const auto say_once = [&](const std::string& topic, Severity severity, const std::string& text) {
    if (remarks_.size() < kMostRemarks && remarks_.try_emplace(topic, severity, text).second)
      current_sink().on_message(severity, text);
  };
  for (const auto& [topic, remark] : batch.remarks_) say_once(topic, remark.first, remark.second);
  for (const auto& [name, use] : batch.fields_) {
    if (const std::string suspicion = (use & kUnread) != 0 ? suspicion_of(name, is_chat) : "";
        !suspicion.empty())
      say_once("unread " + name, Severity::warning,
               fmt::format("the field \"{:.60}\" is not read. {}", name, suspicion));
    add_field(name, use);
  }
}

void ReadingLog::warn_of_idle(const GivenSettings& given, bool is_chat) const {
  const bool has_text = has_format(InputFormat::text);
  const bool has_json = has_format(InputFormat::json);
  const bool has_csv = has_format(InputFormat::csv);
  const bool has_records = has_json || has_csv || has_format(InputFormat::parquet);
  if (!has_csv) given.note_idle("no-header", "no input is CSV");
  if (!has_json) given.note_idle("records", "no input is JSON");
  if (!has_records || is_chat)
    given.note_idle("text-field", is_chat ? "the records are conversations" : "no input has records");
  if (!has_records) given.note_idle("skip-bad-records", "no input has records");
  if (is_chat) given.note_idle("separator", "the records are conversations");
  if (!has_text && !has_csv) given.note_idle("keep-crlf", "no input is plain text or CSV");
  if (!has_text && !has_csv && !has_json) given.note_idle("encoding", "Parquet is always UTF-8");
}

void ReadingLog::announce() const {
  const std::vector<std::string> read = fields_read();
  const std::vector<std::string> unread = fields_unread();
  if (!read.empty()) notice("fields read: {}", listed_names(read));
  if (!unread.empty()) notice("fields not read: {}", listed_names(unread));
  for (size_t index = 0; index < kOmissions; ++index) {
    const auto reason = static_cast<Omission>(index);
    const auto& [count, first] = left_out_[index];
    if (count == 0) continue;
    current_sink().on_message(
        reason == Omission::bad ? Severity::warning : Severity::notice,
        fmt::format("{} record{} left out as {} ({}{})", format_count(count), count == 1 ? "" : "s",
                    describe(reason), count == 1 ? "" : "the first: ", first));
  }
}

std::vector<std::string> ReadingLog::fields_read() const {
  std::vector<std::string> names;
  for (const auto& [name, use] : fields_)
    if ((use & kRead) != 0) names.push_back(name);
  return names;
}

std::vector<std::string> ReadingLog::fields_unread() const {
  std::vector<std::string> names;
  for (const auto& [name, use] : fields_)
    if (use != kRead) names.push_back(name);
  return names;
}

Json ReadingLog::to_json() const {
  Json root = {{"formats", formats_}, {"fields", Json::object()}};
  for (const auto& [name, use] : fields_) root["fields"][name] = use;
  for (size_t reason = 0; reason < kOmissions; ++reason)
    root[std::string(kOmissionWords[reason].first)] = {{"count", left_out_[reason].count},
                                                       {"first", left_out_[reason].first}};
  return root;
}

ReadingLog ReadingLog::from_json(const JsonValue& value) {
  ReadingLog log;
  log.formats_ = static_cast<int>(value["formats"].integer(0, 255));
  for (const auto& [name, use] : value["fields"].members())
    log.fields_[name] = static_cast<int>(use.integer(0, kRead | kUnread));
  for (size_t reason = 0; reason < kOmissions; ++reason) {
    const JsonValue entry = value[kOmissionWords[reason].first];
    log.left_out_[reason] = {entry["count"].integer(0, INT64_MAX / 2), entry["first"].text()};
  }
  return log;
}

}  // namespace gptsmith
