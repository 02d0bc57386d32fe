#include "core/cancellation.h"

#include <utility>

#include "gnomon/error.h"

namespace gnomon {
namespace {

constexpr std::chrono::milliseconds kInterruptCheckInterval{100};

constinit thread_local InterruptScope* current_scope = nullptr;

}  // namespace

InterruptScope::InterruptScope(void (*check_interrupt)())
    : check_interrupt_(check_interrupt), outer_scope_(std::exchange(current_scope, this)) {}

InterruptScope::~InterruptScope() { current_scope = outer_scope_; }

void check_cancellation() {
  InterruptScope* scope = current_scope;
  if (scope == nullptr) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - scope->last_check_time_ < kInterruptCheckInterval) return;
  // The first call only records the time, so a short operation never runs the check.
  if (std::exchange(scope->last_check_time_, now) != decltype(now)()) scope->check_interrupt_();
}

void check_cancellation(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Cancelled();
  check_cancellation();
}

}  // namespace gnomon
