#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "gnomon/index.h"
#include "search/bitmap.h"

namespace gnomon::search {

/// An immutable set of rows on one device, so searches need no lock. Each segment is quantized
/// against its own centroid, so error bounds stay tight if the data distribution drifts.
class Segment {
 public:
  Segment(size_t row_count, size_t dimension, Metric metric)
      : row_count_(row_count), dimension_(dimension), metric_(metric) {}
  Segment(const Segment&) = delete;
  virtual ~Segment() = default;

  size_t size() const { return row_count_; }
  size_t dimension() const { return dimension_; }
  Metric metric() const { return metric_; }
  virtual std::span<const RowId> ids() const = 0;
  /// Copies `rows` to `output`, which is [rows.size(), dimension], row-major, in host memory.
  virtual void gather_rows(std::span<const uint32_t> rows, float* output) const = 0;
  /// As `gather_rows`, but copies `rows[i]` to row `output_rows[i]` of `output`.
  virtual void scatter_rows(std::span<const uint32_t> rows, std::span<const size_t> output_rows,
                            float* output) const;

  /// Maps ids to rows.
  struct IdMap {
    std::span<const RowId> ids;
    RowId min_id = 0;
    RowId max_id = 0;
    /// A hash table with linear probing. A slot stores row + 1, or 0 if it is unused. Empty if the
    /// ids are consecutive and ascending.
    std::vector<uint32_t> slots;

    std::optional<uint32_t> find(RowId id) const;
  };
  /// Builds the map on first use.
  const IdMap& get_id_map() const;

 private:
  size_t row_count_;
  size_t dimension_;
  Metric metric_;
  mutable std::mutex mutex_;
  mutable std::optional<IdMap> id_map_;
};

/// A subset of a segment's rows: those that are neither removed nor excluded by a filter.
struct SegmentView {
  std::shared_ptr<const Segment> segment;
  /// Null if the view contains every row.
  std::shared_ptr<const Bitmap> row_mask;
  size_t row_count;

  static SegmentView from_segment(std::shared_ptr<const Segment> segment);
  static SegmentView from_mask(std::shared_ptr<const Segment> segment, Bitmap row_mask);
  bool contains(size_t row) const { return !row_mask || row_mask->test(row); }
  /// Returns the view's rows in [begin_row, end_row). `begin_row` must be a multiple of 64.
  std::vector<uint32_t> list_rows(size_t begin_row = 0, size_t end_row = SIZE_MAX) const;
};
using SegmentViews = std::vector<SegmentView>;

size_t count_rows(std::span<const SegmentView> views);
std::vector<RowId> list_ids(std::span<const SegmentView> views);

}  // namespace gnomon::search
