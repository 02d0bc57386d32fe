#pragma once

#include <cstddef>
#include <string>

#include "gnomon/error.h"

/// The limits of the file that the worker process is parsing. In any other program, such as a
/// fuzzer, sizes have their defaults, and time and memory are not limited.
namespace gnomon::extractors {

/// A limit applies to the whole file, so no parser recovers from this error.
class LimitExceeded : public FormatError {
 public:
  using FormatError::FormatError;
};

/// Returns `default_limit` multiplied by GNOMON_EXTRACT_LIMIT_SCALE.
size_t scale_limit(size_t default_limit);
/// Returns "the limit of N MiB", and names the variable that raises it.
std::string describe_size_limit(size_t limit);

/// Sets the scale and RLIMIT_AS, and starts the CPU timer, whose expiry raises SIGPROF. It expires
/// at the total limit, or earlier if a token bucket that only progress refills becomes empty.
void start_limits(double scale);
/// Extends the total limit in proportion to the size of the stored file.
void grant_time_for_input(size_t file_size);
/// Extends both limits for a completed page. The page count is bounded by the file's size.
void grant_time_for_page();
/// Refills the token bucket for `byte_count` processed bytes.
void report_progress(size_t byte_count);
void stop_limits();

/// These are async-signal-safe.
size_t get_memory_limit_mib();
size_t get_time_limit_milliseconds();

}  // namespace gnomon::extractors
