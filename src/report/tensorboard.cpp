#include "report/tensorboard.h"

#include <fmt/format.h>
#include <isa-l/crc.h>

#include <bit>
#include <chrono>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "io/files.h"
#include "report/run_history.h"

namespace gptsmith {
namespace {

using Message = protozero::pbf_writer;

// Field numbers and constants of TensorBoard's event.proto, summary.proto and tensor.proto.
constexpr uint32_t kEventTime = 1, kEventStep = 2, kEventFileVersion = 3, kEventSummary = 5,
                   kEventSessionLog = 7;
constexpr uint32_t kSummaryValue = 1;
constexpr uint32_t kValueTag = 1, kValueScalar = 2, kValueTensor = 8, kValueMetadata = 9;
constexpr uint32_t kMetadataPlugin = 1, kPluginName = 1;
constexpr uint32_t kTensorType = 1, kTensorStrings = 8, kTypeString = 7;
constexpr uint32_t kSessionStatus = 1, kStatusStart = 1;

template <typename Number>
std::string little_endian(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string with_checksum(std::string bytes) {
  const uint32_t crc =
      ~crc32_iscsi(reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(bytes.size()), ~0U);
  return bytes + little_endian(std::rotr(crc, 15) + 0xA282EAD8U);
}

// TensorBoard reads text as Markdown, where an indented block is shown as it stands.
std::string as_code_block(std::string_view text) {
  std::string block = "    ";
  for (const char c : text) block += c == '\n' || c == '\r' ? "\n    " : std::string(1, c);
  return block;
}

void add_text(Message& summary, const std::string& tag, std::string_view text) {
  Message value(summary, kSummaryValue);
  value.add_string(kValueTag, tag);
  {
    Message metadata(value, kValueMetadata);
    Message(metadata, kMetadataPlugin).add_string(kPluginName, "text");
  }
  Message tensor(value, kValueTensor);
  tensor.add_enum(kTensorType, kTypeString);
  tensor.add_bytes(kTensorStrings, as_code_block(text));
}

Path next_event_file(const Path& folder) {
  make_folder(folder);
  return folder /
         fmt::format("events.out.tfevents.{:010}.{:06}", std::time(nullptr), list_folder(folder).size());
}

}  // namespace

EventFile::EventFile(const Path& folder) : file_(next_event_file(folder), File::Mode::create) {
  write_event(0, kEventFileVersion, "brain.Event:2");
}

void EventFile::add(const LogLine& line) {
  std::string bytes;
  Message summary(bytes);
  for (const auto& [key, figure] : line.figures) {
    if (is_count_key(key)) continue;
    Message value(summary, kSummaryValue);
    value.add_string(kValueTag, key);
    value.add_float(kValueScalar, static_cast<float>(figure));
  }
  for (size_t i = 0; i < line.samples.size(); ++i)
    add_text(summary, fmt::format("samples/{}", i + 1), line.prompt + line.samples[i]);
  if (!line.event.empty()) add_text(summary, "events/" + line.event, line.message);
  write_event(line.step, kEventSummary, bytes);
}

void EventFile::truncate_after(int64_t step) {
  std::string session;
  Message(session).add_enum(kSessionStatus, kStatusStart);
  write_event(step + 1, kEventSessionLog, session);
}

void EventFile::write_event(int64_t step, uint32_t field, std::string_view payload) {
  std::string bytes;
  Message event(bytes);
  event.add_double(
      kEventTime, std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
  event.add_int64(kEventStep, step);
  event.add_bytes(field, payload.data(), payload.size());
  pending_ += with_checksum(little_endian(uint64_t{bytes.size()})) + with_checksum(bytes);
}

void EventFile::flush() { file_.write(std::exchange(pending_, {})); }

}  // namespace gptsmith
