#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "gnomon/index.h"
#include "search/hit.h"

namespace gnomon::search {

/// Throws InvalidArgument if a threshold is NaN, out of range, or does not apply to `metric`.
void validate_thresholds(Metric metric, const SearchOptions& options);

/// Collects each query's hits into a Hits, and handles cancellation and progress.
class ResultHandler {
 public:
  /// Throws InvalidArgument if the hits exceed physical memory. `options` must outlive the handler.
  ResultHandler(size_t query_count, size_t max_hit_count, Metric metric,
                const SearchOptions& options);

  /// Throws if the search is cancelled. If `is_calling_thread`, it also invokes `on_progress`.
  void poll_callbacks(bool is_calling_thread) const;
  const std::stop_token& get_stop_token() const { return options_.stop; }
  /// Must be called before `set_hits`. Idempotent.
  void allocate_hits(size_t thread_count = 1);
  /// `hits` have internal scores, in rank order. Calls for different queries may run concurrently.
  void set_hits(size_t query, std::span<const Hit> hits);
  Hits finish();
  /// Replaces `finish` if the options have a threshold. Returns each query's hits, with internal
  /// scores and without padding.
  std::vector<std::vector<Hit>> take_hit_lists() { return std::move(buffered_hits_); }

  /// At most the number of eligible rows.
  const size_t k;
  /// The threshold as an internal score, or minus infinity if the options have none.
  const float min_score;

 private:
  void set_hits_per_query(size_t hits_per_query);
  void write_hits(size_t query, std::span<const Hit> hits);

  Metric metric_;
  const SearchOptions& options_;
  Hits hits_;
  /// With a threshold, hits are buffered here until the maximum count per query is known.
  std::vector<std::vector<Hit>> buffered_hits_;
  std::atomic<size_t> buffered_hit_count_ = 0;
  std::atomic<size_t> completed_count_ = 0;
};

}  // namespace gnomon::search
