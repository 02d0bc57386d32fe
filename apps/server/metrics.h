#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>

namespace gnomon::server {

/// Per-route request counters and latency histograms. Thread-safe.
class Metrics {
 public:
  /// `route` becomes a label, so it must come from a small fixed set.
  void record_request(const std::string& route, int status, double seconds);
  void set_connection_count(size_t count) { connection_count_ = count; }
  std::string format_prometheus() const;

 private:
  /// Inclusive upper bounds, in seconds. The buckets are cumulative.
  static constexpr std::array kBucketBounds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
                                               0.1,   0.25,   0.5,   1.0,  2.5,   10.0};
  struct RouteMetrics {
    std::map<int, size_t> status_counts;
    std::array<size_t, kBucketBounds.size()> bucket_counts = {};
    size_t request_count = 0;
    double total_seconds = 0;
  };

  std::atomic<size_t> connection_count_ = 0;
  mutable std::mutex mutex_;
  std::map<std::string, RouteMetrics> routes_;
};

}  // namespace gnomon::server
