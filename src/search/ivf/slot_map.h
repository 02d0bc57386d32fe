#pragma once

#include <span>
#include <vector>

#include "search/ivf/candidate_collector.h"

namespace gnomon::search::ivf {

/// Maps between the rows and the slots of a partition while it is built, and searches it with slots
/// as ids.
class SlotMap {
 public:
  /// `views` are indexed as in RowReference. The segment of an empty view may be null.
  SlotMap(const Partition& partition, std::span<const SegmentView> views);
  SlotMap(const SlotMap&) = delete;

  /// Returns kUnusedSlot if `row` is not in the partition.
  uint32_t find_slot(RowReference row) const;
  /// `output` is [dimension].
  void copy_row(size_t slot, float* output) const;
  /// Excludes distinct `rows` from the searches. It may be called once.
  void exclude_rows(std::span<const RowReference> rows);
  /// Returns a search of the lists, whose hits have slots as ids.
  PartitionSearch create_search(size_t k, double list_miss_rate, float error_margin) const {
    return {partition_, segments_, eligible_count_, k, -HUGE_VALF, list_miss_rate, error_margin};
  }

 private:
  const Partition& partition_;
  /// [segment][row]
  std::vector<std::vector<RowId>> slots_;
  std::vector<SegmentAccess> segments_;
  std::vector<Bitmap> row_masks_;
  size_t eligible_count_;
};

}  // namespace gnomon::search::ivf
