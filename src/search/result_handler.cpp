#include "search/result_handler.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/cancellation.h"
#include "core/errors.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "search/score.h"

namespace gnomon::search {
namespace {

/// Smaller results are faster to initialize on one thread.
constexpr size_t kMinParallelHitCount = size_t{1} << 18;

/// Reserves `count` elements, and faults their pages in on `thread_count` threads.
template <class T>
void reserve_and_prefault(std::vector<T>& values, size_t count, size_t thread_count) {
  constexpr size_t kPageBytes = size_t{4} << 10;
  constexpr size_t kTaskBytes = size_t{2} << 20;
  values.reserve(count);
  advise_huge_pages(values.data(), count * sizeof(T));
  if (thread_count == 1) return;
  volatile char* bytes = reinterpret_cast<char*>(values.data());
  parallel_for_blocks(count * sizeof(T), kTaskBytes, thread_count,
                      [&](IndexRange block, size_t /*worker*/) {
                        for (size_t i = block.begin; i < block.end; i += kPageBytes) bytes[i] = 0;
                      });
}

}  // namespace

void validate_thresholds(Metric metric, const SearchOptions& options) {
  if (metric == Metric::kL2 && options.min_score)
    throw InvalidArgument("min_score does not apply to the metric \"l2\"; pass max_distance");
  if (metric != Metric::kL2 && options.max_distance) {
    throw_error<InvalidArgument>("max_distance does not apply to the metric {:?}; pass min_score",
                                 name_of(metric));
  }
  if (std::isnan(options.min_score.value_or(0)))
    throw InvalidArgument("min_score is NaN; expected a number");
  if (const float distance = options.max_distance.value_or(0); std::isnan(distance) || distance < 0)
    throw_error<InvalidArgument>("max_distance is {}; expected at least 0", distance);
}

ResultHandler::ResultHandler(size_t query_count, size_t max_hit_count, Metric metric,
                             const SearchOptions& options)
    : k(max_hit_count),
      min_score(options.min_score.value_or(-options.max_distance.value_or(HUGE_VALF))),
      metric_(metric),
      options_(options) {
  hits_.queries = query_count;
  hits_.counts.resize(query_count);
  if (options.min_score || options.max_distance) {
    buffered_hits_.resize(query_count);
  } else {
    set_hits_per_query(k);
  }
}

void ResultHandler::set_hits_per_query(size_t hits_per_query) {
  const size_t hit_count = saturating_multiply(hits_.queries, hits_per_query);
  if (hit_count > get_physical_memory_size() / (sizeof(RowId) + sizeof(float))) {
    throw_error<InvalidArgument>(
        "{} hits for each of {} queries exceed the {} bytes of physical memory", hits_per_query,
        hits_.queries, get_physical_memory_size());
  }
  hits_.per_query = hits_per_query;
}

void ResultHandler::allocate_hits(size_t thread_count) {
  const size_t hit_count = hits_.queries * hits_.per_query;
  if (hits_.ids.size() == hit_count) return;
  if (hit_count < kMinParallelHitCount) thread_count = 1;
  reserve_and_prefault(hits_.ids, hit_count, thread_count);
  reserve_and_prefault(hits_.scores, hit_count, thread_count);
  parallel_for(2, thread_count, [&](size_t array_index, size_t /*worker*/) {
    array_index == 0 ? hits_.ids.resize(hit_count) : hits_.scores.resize(hit_count);
  });
}

void ResultHandler::poll_callbacks(bool is_calling_thread) const {
  check_cancellation(options_.stop);
  if (is_calling_thread && options_.on_progress)
    options_.on_progress(completed_count_, hits_.queries);
}

void ResultHandler::set_hits(size_t query, std::span<const Hit> hits) {
  if (!buffered_hits_.empty()) {
    const auto end =
        std::ranges::partition_point(hits, [&](Hit hit) { return hit.score() >= min_score; });
    // Each hit is stored both here and in the output.
    if (const size_t hit_count = buffered_hit_count_ += end - hits.begin();
        hit_count > get_physical_memory_size() / (sizeof(Hit) + sizeof(RowId) + sizeof(float))) {
      throw_error<InvalidArgument>(
          "at least {} hits are within the threshold, which exceeds the {} bytes of physical "
          "memory",
          hit_count, get_physical_memory_size());
    }
    buffered_hits_[query].assign(hits.begin(), end);
  } else {
    write_hits(query, hits);
  }
  completed_count_.fetch_add(1, std::memory_order_relaxed);
}

void ResultHandler::write_hits(size_t query, std::span<const Hit> hits) {
  hits_.counts[query] = hits.size();
  const size_t offset = query * hits_.per_query;
  const size_t padding_count = hits_.per_query - hits.size();
  std::fill_n(std::ranges::transform(hits, hits_.ids.data() + offset, &Hit::id).out, padding_count,
              -1);
  const auto get_score = [metric = metric_](Hit hit) { return convert_score(metric, hit.score()); };
  std::fill_n(std::ranges::transform(hits, hits_.scores.data() + offset, get_score).out,
              padding_count, convert_score(metric_, -HUGE_VALF));
}

Hits ResultHandler::finish() {
  if (!buffered_hits_.empty())
    set_hits_per_query(
        std::ranges::max_element(buffered_hits_, {}, &std::vector<Hit>::size)->size());
  allocate_hits();
  for (size_t query = 0; query < buffered_hits_.size(); ++query)
    write_hits(query, buffered_hits_[query]);
  if (options_.on_progress) options_.on_progress(hits_.queries, hits_.queries);
  return std::move(hits_);
}

}  // namespace gnomon::search
