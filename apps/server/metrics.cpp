#include "server/metrics.h"

#include <fmt/format.h>

namespace gnomon::server {

void Metrics::record_request(const std::string& route, int status, double seconds) {
  const std::scoped_lock lock(mutex_);
  RouteMetrics& metrics = routes_[route];
  ++metrics.status_counts[status];
  ++metrics.request_count;
  metrics.total_seconds += seconds;
  for (size_t i = 0; i < kBucketBounds.size(); ++i)
    metrics.bucket_counts[i] += seconds <= kBucketBounds[i] ? 1 : 0;
}

std::string Metrics::format_prometheus() const {
  const std::scoped_lock lock(mutex_);
  std::string counters = "# TYPE gnomon_requests_total counter\n";
  std::string histograms = "# TYPE gnomon_request_seconds histogram\n";
  for (const auto& [name, route] : routes_) {
    for (const auto& [status, count] : route.status_counts)
      counters += fmt::format("gnomon_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", name,
                              status, count);
    for (size_t i = 0; i < kBucketBounds.size(); ++i)
      histograms += fmt::format("gnomon_request_seconds_bucket{{route=\"{}\",le=\"{}\"}} {}\n",
                                name, kBucketBounds[i], route.bucket_counts[i]);
    histograms += fmt::format(
        "gnomon_request_seconds_bucket{{route=\"{0}\",le=\"+Inf\"}} "
        "{1}\ngnomon_request_seconds_count{{route=\"{0}\"}} {1}\n"
        "gnomon_request_seconds_sum{{route=\"{0}\"}} {2}\n",
        name, route.request_count, route.total_seconds);
  }
  return fmt::format("{}{}# TYPE gnomon_connections gauge\ngnomon_connections {}\n", counters,
                     histograms, connection_count_.load());
}

}  // namespace gnomon::server
