#pragma once

#include <stop_token>

#include "gnomon/error.h"
#include "service/signal_handler.h"
#include "support/cancellation.h"

namespace gnomon::cli {

/// While this object lives, SIGINT and SIGTERM make the library calls on this thread throw
/// Cancelled, on which `main` terminates the process by that signal.
class Interruption {
 public:
  std::stop_token get_token() const { return stop_source_.get_token(); }

 private:
  static inline std::stop_source stop_source_;
  service::SignalHandler signal_handler_{[] { stop_source_.request_stop(); }};
  /// For calls that have no stop token, such as a model's download.
  InterruptScope scope_{[] {
    if (stop_source_.stop_requested()) throw Cancelled();
  }};
};

}  // namespace gnomon::cli
