#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>

#include "core/thread_pool.h"

namespace gptsmith {

// Reads items one at a time, transforms them on all threads, and consumes them one at a time in the order of
// reading, so that the outcome does not depend on the threads. Failures keep that order too.
//
// Each thread makes one worker, which holds its item and has
//     bool read();        false if there are no more
//     void transform();
//     bool consume();     false to stop
template <typename MakeWorker>
void run_in_order(int threads, const MakeWorker& make_worker) {
  std::mutex reading;
  int64_t items_read = 0;
  bool reading_is_over = false;
  std::mutex consuming;
  std::condition_variable turn_changed;
  int64_t turn = 0;
  bool stopped = false;
  std::exception_ptr first_failure;

  ThreadPool(threads).for_each(threads, [&](int64_t /*task*/, int /*thread*/) {
    auto worker = make_worker();
    while (true) {
      std::exception_ptr failure;
      // False if the step says so or fails.
      const auto attempt = [&](const auto& step) {
        try {
          return step();
        } catch (...) {
          failure = std::current_exception();
          return false;
        }
      };

      std::unique_lock read_lock(reading);
      if (reading_is_over) return;
      const int64_t item = items_read++;
      const bool has_item = attempt([&] { return worker.read(); });
      reading_is_over = !has_item;
      read_lock.unlock();

      const bool is_ready = has_item && attempt([&] { return worker.transform(), true; });

      std::unique_lock consume_lock(consuming);
      turn_changed.wait(consume_lock, [&] { return turn == item || stopped; });
      if (stopped) return;
      stopped = !is_ready || !attempt([&] { return worker.consume(); });
      first_failure = failure;
      ++turn;
      turn_changed.notify_all();
      if (stopped) return;
    }
  });
  if (first_failure) std::rethrow_exception(first_failure);
}

}  // namespace gptsmith
