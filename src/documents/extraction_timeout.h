#pragma once

#include <chrono>
#include <optional>
#include <stop_token>

#include "core/function_ref.h"
#include "gnomon/error.h"

namespace gnomon::documents {

/// Bounds the wall-clock time of the formats that a worker process parses, for which the file size
/// does not predict it.
struct ExtractionTimeout {
  /// For each file.
  std::chrono::milliseconds duration;
  /// No extraction starts after it.
  std::chrono::steady_clock::time_point start_deadline;
};

/// A FileError, so that a collection retains the file's documents.
struct ExtractionTimedOut : FileError {
  explicit ExtractionTimedOut(bool has_started)
      : FileError("the extraction timed out", std::make_error_code(std::errc::timed_out)),
        has_started(has_started) {}

  bool has_started;
};

/// Calls `extract` with a stop token that is triggered by `stop` or by `timeout`. In the second
/// case it throws ExtractionTimedOut.
void run_with_timeout(const std::optional<ExtractionTimeout>& timeout, const std::stop_token& stop,
                      FunctionRef<void(const std::stop_token&)> extract);

}  // namespace gnomon::documents
