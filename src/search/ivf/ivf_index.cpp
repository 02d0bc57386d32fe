#include "search/ivf/ivf_index.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "search/inner_product.h"
#include "search/ivf/search_plan.h"

namespace gnomon::search::ivf {
namespace {

/// Fewer rows are searched exactly.
constexpr size_t kMinPartitionRowCount = 1024;
/// A new partition absorbs each one with fewer than this many times its rows. A higher ratio makes
/// searches faster and adds slower.
constexpr size_t kPartitionSizeRatio = 4;
/// This keeps slots and RowReference within 32 bits.
constexpr size_t kMaxPartitionSegmentCount = size_t{1} << 15;

}  // namespace

void validate_recall(double recall) {
  if (std::isnan(recall) || recall <= 0 || recall > 1)
    throw_error<InvalidArgument>("recall is {}; expected a number above 0 and at most 1", recall);
}

IvfIndex::IvfIndex(std::vector<Entry> entries) : entries_(std::move(entries)) {
  std::ranges::stable_sort(entries_, std::greater(), [](const Entry& entry) {
    return entry.partition->parameters.row_count;
  });
  for (size_t entry = 0; entry < entries_.size(); ++entry) {
    for (size_t i = 0; i < entries_[entry].segments.size(); ++i) {
      if (const auto segment = entries_[entry].segments[i].lock())
        segment_locations_[segment.get()] = {entry, i};
    }
  }
}

IvfIndex::Coverage IvfIndex::match_views(const SegmentViews& views) const {
  Coverage coverage{{}, std::vector<size_t>(entries_.size()), {}};
  for (const Entry& entry : entries_) coverage.entry_views.emplace_back(entry.segments.size());
  for (const SegmentView& view : views) {
    if (const auto found = segment_locations_.find(view.segment.get());
        found != segment_locations_.end()) {
      // A new segment can have the address of one that was destroyed.
      if (const auto [entry, i] = found->second; !entries_[entry].segments[i].expired()) {
        coverage.entry_views[entry][i] = &view;
        coverage.entry_row_counts[entry] += view.row_count;
        continue;
      }
    }
    coverage.uncovered_views.push_back(view);
  }
  return coverage;
}

void IvfIndex::search(const SegmentViews& views, MatrixView queries, Metric metric, double recall,
                      size_t thread_count, ResultHandler& results, bool avoids_loading) const {
  Matrix preprocessed(queries.rows(), queries.columns());
  for (size_t i = 0; i < queries.rows(); ++i) {
    preprocess_vector(queries.row(i).data(), queries.columns(), metric, preprocessed.row(i).data(),
                      "query", i);
  }
  if (results.k > 0 && queries.rows() > 0)
    SearchPlan(*this, views, preprocessed, metric, recall, thread_count, results, avoids_loading)
        .run();
}

std::shared_ptr<const IvfIndex> update_index(const IvfIndex* previous, const SegmentViews& views,
                                             Metric metric, size_t thread_count,
                                             GraphPolicy graph_policy) {
  using Entry = IvfIndex::Entry;
  const IvfIndex empty_index;
  if (previous == nullptr) previous = &empty_index;
  const std::vector<Entry>& old_entries = previous->get_entries();
  IvfIndex::Coverage coverage = previous->match_views(views);
  SegmentViews& pending_views = coverage.uncovered_views;
  size_t pending_count = count_rows(pending_views);
  std::vector<bool> is_absorbed(old_entries.size());
  size_t graphless_count = 0;
  const auto absorb_entry = [&](size_t entry) {
    is_absorbed[entry] = true;
    pending_count += coverage.entry_row_counts[entry];
    if (!old_entries[entry].partition->graph) graphless_count += coverage.entry_row_counts[entry];
    for (const SegmentView* view : coverage.entry_views[entry]) {
      if (view != nullptr) pending_views.push_back(*view);
    }
  };
  for (size_t i = 0; i < old_entries.size(); ++i) {
    if (2 * coverage.entry_row_counts[i] < old_entries[i].partition->parameters.row_count)
      absorb_entry(i);
  }
  const bool should_build =
      pending_count >= kMinPartitionRowCount && views[0].segment->dimension() <= kMaxDimension;
  for (size_t i = old_entries.size(); should_build && i-- > 0;) {
    if (!is_absorbed[i] && coverage.entry_row_counts[i] < kPartitionSizeRatio * pending_count &&
        pending_views.size() + old_entries[i].segments.size() <= kMaxPartitionSegmentCount)
      absorb_entry(i);
  }

  std::vector<Entry> entries;
  for (size_t i = 0; i < old_entries.size(); ++i) {
    if (!is_absorbed[i]) entries.push_back(old_entries[i]);
  }
  if (2 * graphless_count > pending_count ||
      (!entries.empty() && entries[0].partition->parameters.row_count >= pending_count))
    graph_policy = GraphPolicy::kNever;
  for (std::span remaining = pending_views; should_build && !remaining.empty();) {
    const std::span batch = remaining.first(std::min(remaining.size(), kMaxPartitionSegmentCount));
    Entry& entry = entries.emplace_back(build_partition(batch, metric, thread_count, graph_policy));
    for (const SegmentView& view : batch) entry.segments.push_back(view.segment);
    remaining = remaining.subspan(batch.size());
  }
  return std::make_shared<IvfIndex>(std::move(entries));
}

IvfIndex purge_removed_rows(const IvfIndex& index, const SegmentViews& views, size_t thread_count) {
  const IvfIndex::Coverage coverage = index.match_views(views);
  std::vector<IvfIndex::Entry> entries = index.get_entries();
  for (size_t i = 0; i < entries.size(); ++i) {
    if (coverage.entry_row_counts[i] == entries[i].partition->parameters.row_count) continue;
    SegmentViews entry_views;
    for (const SegmentView* view : coverage.entry_views[i])
      entry_views.push_back(view != nullptr ? *view : SegmentView{});
    entries[i].partition = refit_partition(*entries[i].partition, entry_views, thread_count);
  }
  return IvfIndex(std::move(entries));
}

}  // namespace gnomon::search::ivf
