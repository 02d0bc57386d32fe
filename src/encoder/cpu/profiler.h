#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace gnomon::encoder::cpu {

/// A linear layer includes the norms, RoPE, activation and residual add next to it.
enum class Operation {
  kEmbedding,
  kQkvProj,
  kAttention,
  kOutProj,
  kUpProj,
  kDownProj,
  kPerLayerInput,
  kPooling
};

/// Sums the time of each operation over threads, if GNOMON_PROFILE is 1. Thread-safe.
class Profiler {
 public:
  /// Adds its lifetime, times `thread_count`, to `operation`.
  class Timer {
   public:
    Timer(Profiler& profiler, Operation operation, size_t thread_count = 1);
    Timer(const Timer&) = delete;
    ~Timer();

   private:
    /// Null if profiling is off.
    std::atomic<int64_t>* total_;
    int64_t thread_count_;
    std::chrono::steady_clock::time_point start_time_;
  };

  /// Prints a table to stderr, if profiling is on.
  void print_report(size_t token_count) const;

 private:
  std::array<std::atomic<int64_t>, static_cast<size_t>(Operation::kPooling) + 1> nanoseconds_ = {};
};

}  // namespace gnomon::encoder::cpu
