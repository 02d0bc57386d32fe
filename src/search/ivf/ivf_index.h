#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "search/ivf/partition_builder.h"
#include "search/result_handler.h"

namespace gnomon::search::ivf {

/// Throws InvalidArgument unless `recall` is greater than 0 and at most 1.
void validate_recall(double recall);

/// The structure behind a recall target: partitions that cover a set of host segments. It is
/// immutable, and refers to the segments without keeping them alive.
///
/// New rows get a partition of their own, so that its centroids and gap limits fit them however the
/// data drifts. Partitions are merged so that each is several times as large as the next.
class IvfIndex {
 public:
  struct Entry {
    std::shared_ptr<const Partition> partition;
    /// Indexed as in RowReference.
    std::vector<std::weak_ptr<const Segment>> segments;
  };
  /// The views of each entry, indexed like its segments. An absent segment is null.
  struct Coverage {
    std::vector<std::vector<const SegmentView*>> entry_views;
    std::vector<size_t> entry_row_counts;
    SegmentViews uncovered_views;
  };

  /// `entries` must not share a segment.
  explicit IvfIndex(std::vector<Entry> entries = {});

  /// Searches the rows of `views` for `queries`, which are not preprocessed. It scans exactly where
  /// that is estimated to be faster. With `avoids_loading`, it makes no rows or int8 codes of a
  /// file resident if a partition has codes for them.
  void search(const SegmentViews& views, MatrixView queries, Metric metric, double recall,
              size_t thread_count, ResultHandler& results, bool avoids_loading = false) const;

  /// In descending order of size.
  const std::vector<Entry>& get_entries() const { return entries_; }
  /// The result points into `views`.
  Coverage match_views(const SegmentViews& views) const;

 private:
  std::vector<Entry> entries_;
  /// The entry index, and the index in its segments.
  std::unordered_map<const Segment*, std::pair<size_t, size_t>> segment_locations_;
};

/// Returns an index that covers all but a few rows of `views`, and reuses the partitions of
/// `previous` that still fit. `previous` may be null. A row that a segment's view lacks must not be
/// in any later view of that segment.
///
/// `graph_policy` applies to a new largest partition, unless most of its rows come from partitions
/// without a graph. That keeps a series of small adds fast.
std::shared_ptr<const IvfIndex> update_index(const IvfIndex* previous, const SegmentViews& views,
                                             Metric metric, size_t thread_count,
                                             GraphPolicy graph_policy = GraphPolicy::kNever);

/// Returns a copy of `index` in which nothing is derived from rows that `views` lack.
IvfIndex purge_removed_rows(const IvfIndex& index, const SegmentViews& views, size_t thread_count);

}  // namespace gnomon::search::ivf
