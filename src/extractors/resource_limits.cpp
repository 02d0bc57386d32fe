#include "extractors/resource_limits.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/time.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "documents/worker_protocol.h"

namespace gnomon::extractors {
namespace {

constexpr size_t kMemoryLimit = size_t{1800} << 20;
/// The initial total limit, and the capacity of the token bucket.
constexpr double kBaseSeconds = 5;
constexpr double kSecondsPerByte = 2.0 / (1 << 20);
constexpr double kSecondsPerPage = 0.01;
/// Pages can share their content, so a small file can have any number of them.
constexpr size_t kMinBytesPerPage = 256;
/// Progress is accumulated to this size, since setting the timer takes two system calls.
constexpr size_t kProgressBatchSize = size_t{16} << 10;

// Sanitizers reserve terabytes of address space.
#ifndef __has_feature
#define __has_feature(name) 0  // NOLINT(bugprone-reserved-identifier)
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || \
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
constexpr bool kIsSanitized = true;
#else
constexpr bool kIsSanitized = false;
#endif

struct {
  double scale = 1;
  double start_seconds = 0;
  /// Both deadlines are relative to `start_seconds`.
  double total_deadline = 0;
  double progress_deadline = 0;
  size_t pending_progress_size = 0;
  size_t grantable_page_count = 0;
  bool is_started = false;
  std::atomic<size_t> memory_mib = 0;
  std::atomic<size_t> time_milliseconds = 0;
} current_limits;

double get_cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

/// 0 disarms the timer.
void set_cpu_timer(long microseconds) {
  const itimerval timer{{}, {microseconds / 1'000'000, microseconds % 1'000'000}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

void extend_deadlines(double total_seconds, double progress_seconds) {
  auto& limits = current_limits;
  if (!limits.is_started) return;
  const double used_seconds = get_cpu_seconds() - limits.start_seconds;
  limits.total_deadline += total_seconds * limits.scale;
  limits.progress_deadline = std::min(limits.progress_deadline + progress_seconds * limits.scale,
                                      used_seconds + kBaseSeconds * limits.scale);
  const double deadline = std::min(limits.total_deadline, limits.progress_deadline);
  limits.time_milliseconds = static_cast<size_t>(deadline * 1e3);
  set_cpu_timer(std::max(1L, static_cast<long>((deadline - used_seconds) * 1e6)));
}

}  // namespace

size_t scale_limit(size_t default_limit) {
  return static_cast<size_t>(default_limit * current_limits.scale);
}

std::string describe_size_limit(size_t limit) {
  return fmt::format("the limit of {} MiB, which {} multiplies", limit >> 20,
                     documents::kLimitScaleVariable);
}

void start_limits(double scale) {
  // The program and its libraries take about 100 MiB of address space.
  constexpr size_t kMinMemoryLimit = size_t{256} << 20;
  current_limits.scale = scale;
  rlimit memory{};
  getrlimit(RLIMIT_AS, &memory);
  memory.rlim_cur =
      std::min<rlim_t>(std::max(scale_limit(kMemoryLimit), kMinMemoryLimit), memory.rlim_max);
  if (!kIsSanitized) setrlimit(RLIMIT_AS, &memory);
  current_limits.memory_mib = memory.rlim_cur >> 20;

  current_limits.is_started = true;
  current_limits.start_seconds = get_cpu_seconds();
  current_limits.total_deadline = current_limits.progress_deadline = 0;
  current_limits.pending_progress_size = 0;
  current_limits.grantable_page_count = 0;
  extend_deadlines(kBaseSeconds, kBaseSeconds);
}

void grant_time_for_input(size_t file_size) {
  current_limits.grantable_page_count += file_size / kMinBytesPerPage;
  extend_deadlines(kSecondsPerByte * file_size, 0);
}

void grant_time_for_page() {
  if (current_limits.grantable_page_count == 0) return;
  --current_limits.grantable_page_count;
  extend_deadlines(kSecondsPerPage, kSecondsPerPage);
}

void report_progress(size_t byte_count) {
  size_t& pending_size = current_limits.pending_progress_size;
  pending_size += byte_count;
  if (pending_size >= kProgressBatchSize)
    extend_deadlines(0, kSecondsPerByte * std::exchange(pending_size, 0));
}

void stop_limits() {
  current_limits.is_started = false;
  set_cpu_timer(0);
}

size_t get_memory_limit_mib() { return current_limits.memory_mib; }
size_t get_time_limit_milliseconds() { return current_limits.time_milliseconds; }

}  // namespace gnomon::extractors
