// An account of what was read from the inputs, and what was not.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/settings.h"
#include "corpus/readers/record_value.h"
#include "io/json.h"

namespace gptsmith {

enum class InputFormat : uint8_t { automatic, text, json, csv, parquet };

// Why a record is left out.
enum class Omission : uint8_t {
  bad,
  no_text,
  no_reply,
  labelled_false,
  commented_out,
  repeated_header,
  identical
};
constexpr size_t kOmissions = 7;

std::string_view name_of(Omission reason);   // As a JSON key.
std::string_view describe(Omission reason);  // To follow "it is".

constexpr size_t kMostFields = 2000;  // Further names are not kept. They are data, such as a map's keys.

// Each batch has a log, and these are absorbed in order into one for the whole corpus.
class ReadingLog {
 public:
  // `where` is called for the first of each reason.
  template <typename Where>
  void leave_out(Omission reason, const Where& where) {
    LeftOut& entry = left_out_[static_cast<size_t>(reason)];
    if (entry.count++ == 0) entry.first = where();
  }

  void add_format(InputFormat format) { formats_ |= 1 << static_cast<int>(format); }
  void add_read_field(std::string_view name) { add_field(name, kRead); }
  void add_unread_field(std::string_view name, bool is_filled = true) {
    add_field(name, is_filled ? kUnread : 0);
  }
  // Adds each member of `record`: as read if it is in `read`, and by its own members if it holds one that is.
  void add_fields(const RecordValue& record, std::span<const RecordValue* const> read,
                  const std::string& prefix = "");

  // Something to tell the user, once for each `topic`.
  void remark(std::string topic, std::string text, Severity severity = Severity::notice);
  bool has_remark(const std::string& topic) const { return remarks_.contains(topic); }

  // Also makes the remarks that are new, and warns of new unread fields whose names suggest that they matter.
  void absorb(const ReadingLog& batch, bool is_chat);
  // Tells of the fields, and of the records that were left out.
  void announce() const;
  // Of the settings of reading that could not have affected any input.
  void warn_of_idle(const GivenSettings& given, bool is_chat) const;

  int64_t count(Omission reason) const { return left_out_[static_cast<size_t>(reason)].count; }
  bool has_format(InputFormat format) const { return (formats_ >> static_cast<int>(format) & 1) != 0; }
  // Sorted. A field is in both if it was read in some records only.
  std::vector<std::string> fields_read() const;
  std::vector<std::string> fields_unread() const;

  // Without the remarks.
  Json to_json() const;
  static ReadingLog from_json(const JsonValue& value);

 private:
  static constexpr int kRead = 1;
  static constexpr int kUnread = 2;  // And not blank.
  struct LeftOut {
    int64_t count = 0;
    std::string first;
  };

  void add_field(std::string_view name, int use);

  std::array<LeftOut, kOmissions> left_out_;
  std::map<std::string, int, std::less<>> fields_;
  std::map<std::string, std::pair<Severity, std::string>> remarks_;
  int formats_ = 0;
};

// The first few, each in quotation marks.
std::string listed_names(const std::vector<std::string>& names);

}  // namespace gptsmith
