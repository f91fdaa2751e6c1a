#pragma once

#include <mutex>
#include <string>

#include "core/integers.h"
#include "core/stopwatch.h"

namespace gptsmith {

// Shows long work on stderr: a bar with the rate and the time left on a terminal, and a plain line now and
// then in a log. Work that ends within a second shows nothing. Any thread may call it.
class Progress {
 public:
  enum class Unit : uint8_t { bytes, items };

  // A total of 0 is unknown. `done` is what an earlier attempt did, and does not count towards the rate.
  Progress(std::string label, int64_t total, Unit unit = Unit::bytes, int64_t done = 0);
  ~Progress();  // Erases the bar.
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void advance(int64_t amount);

  // Such as "35%  120 MiB of 336 MiB  48.0 MiB/s  4.5 s left", had the work so far taken `seconds`.
  std::string figures(double seconds) const;

 private:
  double fraction() const;
  void draw_bar(double seconds) const;

  std::string label_;
  int64_t total_;
  Unit unit_;
  int64_t done_before_;
  int64_t done_;
  bool on_terminal_;
  bool shown_ = false;
  double next_showing_;
  Stopwatch clock_;
  std::mutex mutex_;
};

}  // namespace gptsmith
