// RUN/starts.jsonl: a line each time a trainer starts on the run, with what it was and what it ran on.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "io/file.h"

namespace gptsmith {

struct StartRecord {
  std::string time;  // In UTC, as 2026-01-31T12:00:00Z.
  int64_t step = 0;
  std::string program;               // Its version.
  std::vector<std::string> command;  // The arguments.
  std::string data_identity;
  std::string tokenizer;  // Its identity. Older records have none.
  // Whether it validates on the first 100M tokens of FineWeb-Edu's 10B sample, as published figures do.
  bool validates_on_fineweb_edu = false;
  std::string hardware;
  int64_t ranks = 1;
  int64_t parameters = 0;
  int64_t vocab = 0;
  std::vector<std::pair<std::string, int64_t>> memory;  // The plan for one rank, in bytes by part.
};

// Sets the time.
void append_start_record(const Path& run, StartRecord record);
// Oldest first, without lines that a crash damaged. Throws NewerFormatError.
std::vector<StartRecord> read_start_records(const Path& run);

}  // namespace gptsmith
