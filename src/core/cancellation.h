#pragma once

#include <chrono>
#include <stop_token>

namespace gnomon {

/// While this object lives, `check_cancellation` on this thread calls `check_interrupt` at most
/// every 100 ms, and propagates its exception. The Python module delivers Ctrl-C through it.
class InterruptScope {
 public:
  explicit InterruptScope(void (*check_interrupt)());
  InterruptScope(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  friend void check_cancellation();

  void (*check_interrupt_)();
  InterruptScope* outer_scope_;
  std::chrono::steady_clock::time_point last_check_time_ = {};
};

/// A cancellation point for the thread's InterruptScope. The caller must be exception-safe.
void check_cancellation();
/// Also throws Cancelled if a stop was requested.
void check_cancellation(const std::stop_token& stop);

}  // namespace gnomon
