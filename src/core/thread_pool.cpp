#include "core/thread_pool.h"

#include <utility>

namespace gptsmith {
namespace {

// Waking a sleeping thread costs more than a whole operation of a small model, so poll for a while first.
void await_change(const std::atomic<uint32_t>& value, uint32_t old) {
  constexpr int kPolls = 1 << 12;
  for (int poll = 0; poll < kPolls; ++poll) {
    if (value.load(std::memory_order_acquire) != old) return;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  value.wait(old, std::memory_order_acquire);
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
}

ThreadPool::~ThreadPool() {
  call_ = nullptr;
  ++round_;
  round_.notify_all();
}

void ThreadPool::run(int64_t tasks, const void* body, Call call) {
  if (tasks <= 1 || workers_.empty()) {
    for (int64_t task = 0; task < tasks; ++task) call(body, task, 0);
    return;
  }
  tasks_ = tasks;
  body_ = body;
  call_ = call;
  next_task_.store(0, std::memory_order_relaxed);
  busy_workers_.store(static_cast<uint32_t>(workers_.size()), std::memory_order_relaxed);
  ++round_;
  round_.notify_all();
  claim_tasks(0);
  while (const uint32_t busy = busy_workers_.load(std::memory_order_acquire))
    await_change(busy_workers_, busy);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::claim_tasks(int thread) {
  try {
    for (int64_t task = next_task_++; task < tasks_; task = next_task_++) call_(body_, task, thread);
  } catch (...) {
    const std::scoped_lock lock(failure_mutex_);
    if (!failure_) failure_ = std::current_exception();
    next_task_ = tasks_;
  }
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = 0;; ++seen) {
    await_change(round_, seen);
    if (call_ == nullptr) return;
    claim_tasks(thread);
    if (--busy_workers_ == 0) busy_workers_.notify_one();
  }
}

}  // namespace gptsmith
