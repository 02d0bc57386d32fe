#include "search/segment.h"

#include <algorithm>
#include <numeric>

#include "core/memory.h"

namespace gnomon::search {
namespace {

/// `slot_count` must be a power of two.
size_t hash_id_to_slot(RowId id, size_t slot_count) {
  auto hash = static_cast<uint64_t>(id) * 0x9E3779B97F4A7C15;
  hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93;
  return hash >> (64 - std::countr_zero(slot_count));
}

}  // namespace

std::optional<uint32_t> Segment::IdMap::find(RowId id) const {
  if (id < min_id || id > max_id) return std::nullopt;
  if (slots.empty()) return id - min_id;
  for (size_t slot = hash_id_to_slot(id, slots.size()); slots[slot] != 0;
       slot = (slot + 1) & (slots.size() - 1)) {
    if (ids[slots[slot] - 1] == id) return slots[slot] - 1;
  }
  return std::nullopt;
}

void Segment::scatter_rows(std::span<const uint32_t> rows, std::span<const size_t> output_rows,
                           float* output) const {
  AlignedArray<float> buffer(rows.size() * dimension_);
  gather_rows(rows, buffer.data());
  for (size_t i = 0; i < rows.size(); ++i)
    std::copy_n(&buffer[i * dimension_], dimension_, output + output_rows[i] * dimension_);
}

const Segment::IdMap& Segment::get_id_map() const {
  const std::scoped_lock lock(mutex_);
  if (id_map_) return *id_map_;
  const auto [min_id, max_id] = std::ranges::minmax(ids());
  IdMap id_map{ids(), min_id, max_id, {}};
  if (std::ranges::adjacent_find(
          id_map.ids, [](RowId a, RowId b) { return b <= a || b - 1 != a; }) != id_map.ids.end()) {
    id_map.slots.resize(std::bit_ceil(2 * row_count_));
    for (uint32_t row = 0; row < row_count_; ++row) {
      size_t slot = hash_id_to_slot(id_map.ids[row], id_map.slots.size());
      while (id_map.slots[slot] != 0) slot = (slot + 1) & (id_map.slots.size() - 1);
      id_map.slots[slot] = row + 1;
    }
  }
  return id_map_.emplace(std::move(id_map));
}

SegmentView SegmentView::from_segment(std::shared_ptr<const Segment> segment) {
  const size_t row_count = segment->size();
  return {std::move(segment), nullptr, row_count};
}

SegmentView SegmentView::from_mask(std::shared_ptr<const Segment> segment, Bitmap row_mask) {
  const size_t row_count = row_mask.count();
  if (row_count == segment->size()) return from_segment(std::move(segment));
  return {std::move(segment), std::make_shared<Bitmap>(std::move(row_mask)), row_count};
}

std::vector<uint32_t> SegmentView::list_rows(size_t begin_row, size_t end_row) const {
  end_row = std::min(end_row, segment->size());
  std::vector<uint32_t> rows(row_mask ? 0 : end_row - begin_row);
  std::iota(rows.begin(), rows.end(), begin_row);
  for (size_t bit_offset = begin_row; row_mask && bit_offset < end_row; bit_offset += 64) {
    for (uint64_t bits = row_mask->words[bit_offset / 64]; bits != 0; bits &= bits - 1) {
      if (const size_t row = bit_offset + std::countr_zero(bits); row < end_row)
        rows.push_back(row);
    }
  }
  return rows;
}

size_t count_rows(std::span<const SegmentView> views) {
  return std::transform_reduce(views.begin(), views.end(), size_t{0}, std::plus(),
                               [](const SegmentView& view) { return view.row_count; });
}

std::vector<RowId> list_ids(std::span<const SegmentView> views) {
  std::vector<RowId> ids;
  ids.reserve(count_rows(views));
  for (const SegmentView& view : views) {
    const std::span<const RowId> segment_ids = view.segment->ids();
    for (size_t row = 0; row < segment_ids.size(); ++row) {
      if (view.contains(row)) ids.push_back(segment_ids[row]);
    }
  }
  return ids;
}

}  // namespace gnomon::search
