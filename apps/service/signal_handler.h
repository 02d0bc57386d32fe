#pragma once

#include <functional>
#include <thread>

namespace gnomon::service {

/// While this object lives, the first SIGINT or SIGTERM calls `on_signal` on another thread, and a
/// second one terminates the process. At most one instance may exist.
class SignalHandler {
 public:
  explicit SignalHandler(std::function<void()> on_signal);
  SignalHandler(const SignalHandler&) = delete;
  ~SignalHandler();

  /// Returns the signal that the latest instance received, or 0.
  static int get_received_signal();

 private:
  std::jthread thread_;
};

}  // namespace gnomon::service
