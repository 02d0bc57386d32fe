// Each pool thread has a slot for one loop. The caller assigns its loop to idle slots, runs tasks
// itself, and then revokes the assignments that no thread has started. The caller therefore never
// waits for a queue or for a thread to wake, which matters because one short query runs about 30
// parallel loops in a millisecond.

#include "core/parallel.h"

#include <hwy/cache_control.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <mutex>
#include <thread>

#include "core/cancellation.h"
#include "core/errors.h"
#include "gnomon/device.h"

namespace gnomon {
namespace {

constexpr size_t kMaxThreadCount = 1024;
constexpr std::chrono::microseconds kSpinDuration{200};

/// Returns whether `is_ready` became true within kSpinDuration.
template <class Predicate>
bool spin_until(const Predicate& is_ready) {
  if (is_ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinDuration;
  do {
    for (int i = 0; i < 64; ++i) {
      if (is_ready()) return true;
      hwy::Pause();
    }
    // The thread that we wait for may need this core.
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

struct ParallelLoop {
  size_t count;
  FunctionRef<void(size_t, size_t)> task;
  std::atomic<size_t> next_index = 0;
  std::atomic<size_t> next_worker = 1;
  std::atomic_flag has_failed = {};
  std::exception_ptr error = nullptr;

  void run_tasks(size_t worker) noexcept {
    try {
      for (size_t index = next_index++; index < count; index = next_index++) {
        if (worker == 0) check_cancellation();
        task(index, worker);
      }
    } catch (...) {
      next_index = count;
      if (!has_failed.test_and_set()) error = std::current_exception();
    }
  }
};

class alignas(64) WorkerSlot {
 public:
  bool try_assign(ParallelLoop& loop) {
    if (!try_transition(kIdle, kReserved)) return false;
    loop_ = &loop;
    set_state(kAssigned);
    return true;
  }

  /// Returns once the thread no longer refers to the assigned loop.
  void revoke_or_join() {
    if (try_transition(kAssigned, kIdle)) return;
    wait_for_state(kFinished);
    state_ = kIdle;
  }

  [[noreturn]] void run_worker() {
    for (;;) {
      wait_for_state(kAssigned);
      if (!try_transition(kAssigned, kRunning)) continue;
      loop_->run_tasks(loop_->next_worker++);
      set_state(kFinished);
    }
  }

 private:
  enum State : int { kIdle, kReserved, kAssigned, kRunning, kFinished };

  bool try_transition(int from, int to) { return state_.compare_exchange_strong(from, to); }
  void set_state(int state) {
    state_ = state;
    state_.notify_all();
  }
  void wait_for_state(int expected_state) const {
    while (!spin_until([&] { return state_ == expected_state; })) {
      const int current_state = state_;
      if (current_state != expected_state) state_.wait(current_state);
    }
  }

  std::atomic<int> state_ = kIdle;
  ParallelLoop* loop_ = nullptr;
};

class ThreadPool {
 public:
  /// The pool is never destroyed, so exit does not join its threads. A forked child inherits no
  /// threads, and creates a new pool.
  static ThreadPool& get_instance() {
    static ThreadPool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
      return new ThreadPool;
    }();
    return *pool;
  }

  void run(ParallelLoop& loop, size_t worker_count) {
    if (started_count_ < worker_count) start_workers(worker_count);
    std::array<WorkerSlot*, kMaxThreadCount> assigned_slots;
    size_t count = 0;
    for (size_t i = 0; i < started_count_ && count < worker_count; ++i) {
      if (slots_[i].try_assign(loop)) assigned_slots[count++] = &slots_[i];
    }
    loop.run_tasks(0);
    while (count > 0) assigned_slots[--count]->revoke_or_join();
  }

 private:
  void start_workers(size_t worker_count) {
    const std::scoped_lock lock(start_mutex_);
    for (; started_count_ < worker_count; ++started_count_) {
      std::thread([slot = &slots_[started_count_]] { slot->run_worker(); }).detach();
    }
  }

  std::array<WorkerSlot, kMaxThreadCount> slots_;
  std::atomic<size_t> started_count_ = 0;
  std::mutex start_mutex_;
};

}  // namespace

size_t resolve_thread_count(size_t requested_count) {
  if (requested_count > kMaxThreadCount) {
    throw_error<InvalidArgument>("threads is {}, but the limit is {}", requested_count,
                                 kMaxThreadCount);
  }
  return requested_count == 0 ? std::min(default_threads(), kMaxThreadCount) : requested_count;
}

void parallel_for(size_t count, size_t thread_count, FunctionRef<void(size_t, size_t)> task) {
  if (count <= 1 || thread_count <= 1) {
    for (size_t index = 0; index < count; ++index) {
      if (index > 0) check_cancellation();
      task(index, 0);
    }
    return;
  }
  ParallelLoop loop{count, task};
  ThreadPool::get_instance().run(loop, std::min(count, thread_count) - 1);
  if (loop.error) std::rethrow_exception(loop.error);
}

}  // namespace gnomon
