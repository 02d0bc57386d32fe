#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>

namespace gnomon::service {

/// The size of one model's micro-batches, in tokens. It follows the measured rate, so that a full
/// batch takes about kTargetSeconds. Thread-safe.
class TokenBudget {
 public:
  /// `dimension` is the number of output values per sequence.
  TokenBudget(size_t thread_count, size_t dimension)
      : max_sequence_count_(
            std::clamp<size_t>(kMaxOutputValueCount / dimension, 1, kMaxSequenceCount)),
        min_token_count_(std::min(kMinTokensPerThread * thread_count, kMaxInitialTokenCount)),
        token_count_(min_token_count_) {}

  size_t get_token_count() const { return token_count_; }
  size_t get_max_sequence_count() const { return max_sequence_count_; }

  void record_batch(size_t token_count, double seconds) {
    const auto current_count = static_cast<double>(token_count_);
    // Fixed costs dominate a small batch, so it would underestimate the rate.
    if (static_cast<double>(token_count) < current_count / 2) return;
    const double measured_count =
        std::min(static_cast<double>(token_count) * kTargetSeconds / seconds, 4 * current_count);
    token_count_ = std::clamp(static_cast<size_t>((current_count + measured_count) / 2),
                              min_token_count_, kMaxTokenCount);
  }

 private:
  /// The time that a short request waits for the running batch.
  static constexpr double kTargetSeconds = 0.04;
  /// With fewer rows, GEMM is bound by reading the weights.
  static constexpr size_t kMinTokensPerThread = 192;
  static constexpr size_t kMaxInitialTokenCount = 2048;
  static constexpr size_t kMaxTokenCount = size_t{1} << 17;
  /// These bound the memory of a batch's output.
  static constexpr size_t kMaxSequenceCount = 2048;
  static constexpr size_t kMaxOutputValueCount = size_t{1} << 20;

  size_t max_sequence_count_;
  size_t min_token_count_;
  std::atomic<size_t> token_count_;
};

}  // namespace gnomon::service
