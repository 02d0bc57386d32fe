#include "search/ivf/slot_map.h"

namespace gnomon::search::ivf {

SlotMap::SlotMap(const Partition& partition, std::span<const SegmentView> views)
    : partition_(partition), eligible_count_(partition.parameters.row_count) {
  for (const SegmentView& view : views) {
    slots_.emplace_back(view.segment ? view.segment->size() : 0, kUnusedSlot);
    segments_.push_back(
        {static_cast<const HostSegment*>(view.segment.get()), nullptr, slots_.back().data()});
  }
  for (size_t slot = 0; slot < partition.rows.size(); ++slot) {
    if (const RowReference row = partition.rows[slot]; row != kUnusedSlot)
      slots_[get_segment_index(row)][get_segment_row(row)] = static_cast<RowId>(slot);
  }
}

uint32_t SlotMap::find_slot(RowReference row) const {
  if (row == kUnusedSlot || slots_[get_segment_index(row)].empty()) return kUnusedSlot;
  return slots_[get_segment_index(row)][get_segment_row(row)];
}

void SlotMap::exclude_rows(std::span<const RowReference> rows) {
  for (const std::vector<RowId>& slots : slots_) row_masks_.emplace_back(slots.size(), true);
  for (size_t i = 0; i < segments_.size(); ++i) segments_[i].row_mask = &row_masks_[i];
  for (const RowReference row : rows) row_masks_[get_segment_index(row)].flip(get_segment_row(row));
  eligible_count_ -= rows.size();
}

void SlotMap::copy_row(size_t slot, float* output) const {
  const uint32_t row = get_segment_row(partition_.rows[slot]);
  segments_[get_segment_index(partition_.rows[slot])].segment->gather_rows({&row, 1}, output);
}

}  // namespace gnomon::search::ivf
