#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "core/function_ref.h"

namespace gnomon {

using Clock = std::chrono::steady_clock;

/// Calls `predicate` at least once, with exponential backoff, until it returns true. Returns false
/// if `deadline` passes first.
inline bool poll_until(Clock::time_point deadline, FunctionRef<bool()> predicate) {
  constexpr std::chrono::microseconds kMinInterval{50};
  constexpr std::chrono::microseconds kMaxInterval{1000};
  for (auto interval = kMinInterval; !predicate();
       interval = std::min(2 * interval, kMaxInterval)) {
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(interval);
  }
  return true;
}

}  // namespace gnomon
